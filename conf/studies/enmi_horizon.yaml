title: 'ENMI: horizon'
note: >-
  Forecasts. The paper's figures are on whole 45 s clips joined end to end, so they are not exactly
  comparable. They are DEAM's; it finds an RMSE mostly under 0.03 from 2 to 40 steps, and a higher one
  at 1.
recipe: enmi
metrics: [rmse]
seeds: [0]
variations:
  - name: Horizon 1
    settings: {data.horizon: 1}
  - name: Horizon 2
    settings: {data.horizon: 2}
    paper: {arousal/rmse: 0.0212, valence/rmse: 0.0272}
  - name: Horizon 5
    settings: {data.horizon: 5}
  - name: Horizon 10
    settings: {data.horizon: 10}
  - name: Horizon 20
    settings: {data.horizon: 20}
  - name: Horizon 30
    settings: {data.horizon: 30}
  - name: Horizon 40
    settings: {data.horizon: 40}
  - name: Horizon 59
    settings: {data.horizon: 59}
