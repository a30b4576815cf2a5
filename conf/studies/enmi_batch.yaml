title: 'ENMI, Table 4: batch size'
note: >-
  Forecasts. The paper finds 128 best.
recipe: enmi
metrics: [rmse, mae]
seeds: [0]
variations:
  - name: Batch 16
    settings: {data.batch_size: 16}
  - name: Batch 32
    settings: {data.batch_size: 32}
  - name: Batch 64
    settings: {data.batch_size: 64}
  - name: Batch 128
    settings: {data.batch_size: 128}
  - name: Batch 256
    settings: {data.batch_size: 256}
  - name: Batch 512
    settings: {data.batch_size: 512}
