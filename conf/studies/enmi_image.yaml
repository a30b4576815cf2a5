title: 'ENMI: image features'
note: >-
  Forecasts. The paper's figures are on whole 45 s clips joined end to end, so they are not exactly
  comparable. They are DEAM's; it finds higher errors without image features.
recipe: enmi
metrics: [rmse]
seeds: [0]
variations:
  - name: An image of each segment
    paper: {arousal/rmse: 0.0212, valence/rmse: 0.0272}
  - name: An image of each song
    settings: {model.network.image: song}
  - name: No image features
    settings: {model.network.image: none}
