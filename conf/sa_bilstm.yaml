# The class of a clip: LPMFCC, SA-Bi-LSTM, and an RBF SVM on its pooled vector.
model:
  class_path: mer.tasks.ClassTask
  init_args:
    classifier: svm
    lr: 0.001
    patience: 20
    network:
      class_path: mer.nn.sa_bilstm.SABiLSTM
      init_args:
        cepstra: lpmfcc
        dropout: 0.1
data:
  batch_size: 32
  bucket: true
trainer:
  max_epochs: 60
