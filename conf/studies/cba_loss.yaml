title: 'CBA: loss'
note: >-
  The paper prefers MAE, as less swayed by outliers; its text gives no figures for the comparison.
recipe: cba
metrics: [pearson, mae]
seeds: [0]
variations:
  - name: MAE
    settings: {model.loss: mae}
  - name: MSE
    settings: {model.loss: mse}
