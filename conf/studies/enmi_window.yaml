title: 'ENMI, Table 3: window size'
note: >-
  Forecasts. The paper finds a window of 2 best, and errors that grow with the window.
recipe: enmi
metrics: [rmse, mae]
seeds: [0]
variations:
  - name: Context 2
    settings: {data.context: 2}
  - name: Context 5
    settings: {data.context: 5}
  - name: Context 10
    settings: {data.context: 10}
  - name: Context 20
    settings: {data.context: 20}
  - name: Context 30
    settings: {data.context: 30}
  - name: Context 60
    settings: {data.context: 60}
