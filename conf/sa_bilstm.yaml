# The class of a clip: LPMFCC, SA-Bi-LSTM, and an RBF SVM on its pooled vector.
model:
  class_path: mer.tasks.ClassTask
  init_args:
    classifier: svm
    label_smoothing: 0.1
    lr: 0.003
    weight_decay: 0.05
    schedule: cosine
    patience: 30
    network:
      class_path: mer.nn.sa_bilstm.SABiLSTM
      init_args:
        cepstra: lpmfcc
        dropout: 0.1
        crop: 100
        noise: 0.2
        offset: 0.3
data:
  batch_size: 32
  augment: [faster, slower]
  val_share: 0.11
trainer:
  max_epochs: 30
