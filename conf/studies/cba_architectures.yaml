title: 'CBA, Table 3: architectures'
note: >-
  The paper's figures are on VioMusic, with MAE on a scale of 0 to 1; ours are in the labels' units.
recipe: cba
metrics: [pearson, mae]
settings: {model.network.descriptors: []}
seeds: [0]
variations:
  - name: Linear regression
    settings: {model.network.layers: 0, model.network.attention: none, model.network.head: linear}
    paper: {arousal/pearson: 0.459, arousal/mae: 0.136, valence/pearson: 0.517, valence/mae: 0.148}
  - name: CNN
    settings: {model.network.layers: 0, model.network.attention: none}
    paper: {arousal/pearson: 0.432, arousal/mae: 0.176, valence/pearson: 0.512, valence/mae: 0.146}
  - name: CNN-Attention
    settings: {model.network.layers: 0, model.network.attention: additive}
    paper: {arousal/pearson: 0.48, arousal/mae: 0.127, valence/pearson: 0.46, valence/mae: 0.145}
  - name: CNN-SelfAttention
    settings: {model.network.layers: 0, model.network.attention: self}
    paper: {arousal/pearson: 0.483, arousal/mae: 0.125, valence/pearson: 0.468, valence/mae: 0.139}
  - name: CNN-BiGRU
    settings: {model.network.layers: 3, model.network.attention: none}
    paper: {arousal/pearson: 0.502, arousal/mae: 0.127, valence/pearson: 0.57, valence/mae: 0.136}
  - name: CNN-BiGRU-SelfAttention
    settings: {model.network.layers: 3, model.network.attention: self}
    paper: {arousal/pearson: 0.562, arousal/mae: 0.134, valence/pearson: 0.516, valence/mae: 0.133}
  - name: CNN-BiGRU-Attention
    settings: {model.network.layers: 3, model.network.attention: additive}
    paper: {arousal/pearson: 0.612, arousal/mae: 0.12, valence/pearson: 0.599, valence/mae: 0.123}
