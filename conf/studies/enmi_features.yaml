title: 'ENMI, Tables 5 and 6: each feature alone'
note: >-
  Forecasts. The paper finds the music-theory features better than MFCC.
recipe: enmi
metrics: [rmse, mae]
seeds: [0]
variations:
  - name: MFCC
    settings: {model.network.descriptors: [mfcc], model.network.image: none}
  - name: Centroid
    settings: {model.network.descriptors: [centroid], model.network.image: none}
  - name: Bandwidth
    settings: {model.network.descriptors: [bandwidth], model.network.image: none}
  - name: Flatness
    settings: {model.network.descriptors: [flatness], model.network.image: none}
  - name: Contrast
    settings: {model.network.descriptors: [contrast], model.network.image: none}
  - name: Roughness
    settings: {model.network.descriptors: [roughness], model.network.image: none}
  - name: Zero crossings
    settings: {model.network.descriptors: [zero_crossings], model.network.image: none}
  - name: Chroma
    settings: {model.network.descriptors: [chroma], model.network.image: none}
  - name: Tempogram
    settings: {model.network.descriptors: [tempogram], model.network.image: none}
  - name: Tonal centroid
    settings: {model.network.descriptors: [tonal_centroid], model.network.image: none}
  - name: Image
    settings: {model.network.descriptors: []}
  - name: Past labels alone
    settings: {model.network.descriptors: [], model.network.image: none}
