# Forecast: the next steps of a curve, from its past labels and the audio.
model:
  class_path: mer.tasks.ForecastTask
  init_args:
    loss: mse
    lr: 0.00015
    schedule: cosine
    network:
      class_path: mer.nn.enmi.ENMI
data:
  context: 2
  horizon: 2
  stride: 2
  batch_size: 128
  test_share: 0.1
  val_share: 0.2
trainer:
  max_epochs: 5
