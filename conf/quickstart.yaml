# A small CBA on generated music. It needs no data and no network.
model:
  class_path: mer.tasks.ClipTask
  init_args:
    loss: mae
    lr: 0.003
    network:
      class_path: mer.nn.cba.CBA
      init_args:
        backbone: test_resnet
        pretrained: false
        image_size: 64
        image_width: 16
        descriptor_width: 64
        hidden: 32
        layers: 1
        sample_rate: 16000
data:
  source: generated
  scale: [1, 9]
  batch_size: 16
trainer:
  max_epochs: 30
