# Recognition: a curve from the audio alone, for a song of any length.
model:
  class_path: mer.tasks.CurveTask
  init_args:
    loss: mse
    lr: 0.0001
    schedule: cosine
    network:
      class_path: mer.nn.enmi.ENMI
data:
  context: 20
  stride: 10
  batch_size: 16
  test_share: 0.1
  val_share: 0.2
trainer:
  max_epochs: 8
