title: 'ENMI: augmented data'
note: >-
  Forecasts. The paper's figures are on whole 45 s clips joined end to end, so they are not exactly
  comparable. They are emoMusic's.
recipe: enmi
metrics: [rmse]
seeds: [0]
variations:
  - name: As recorded
    paper: {arousal/rmse: 0.0191, valence/rmse: 0.0219}
  - name: With noise and time stretch
    settings: {data.augment: [noise, stretch]}
    paper: {arousal/rmse: 0.0248, valence/rmse: 0.0298}
