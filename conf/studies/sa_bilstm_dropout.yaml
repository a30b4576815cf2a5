title: 'SA-Bi-LSTM: dropout'
note: >-
  The paper's figure is the best of ten random splits that share speakers.
recipe: sa_bilstm
metrics: [accuracy, uar]
seeds: [0]
variations:
  - name: Dropout 0.0
    settings: {model.network.dropout: 0.0}
  - name: Dropout 0.1
    settings: {model.network.dropout: 0.1}
    paper: {label/accuracy: 0.7675}
  - name: Dropout 0.2
    settings: {model.network.dropout: 0.2}
  - name: Dropout 0.3
    settings: {model.network.dropout: 0.3}
  - name: Dropout 0.4
    settings: {model.network.dropout: 0.4}
  - name: Dropout 0.5
    settings: {model.network.dropout: 0.5}
  - name: Dropout 0.6
    settings: {model.network.dropout: 0.6}
  - name: Dropout 0.7
    settings: {model.network.dropout: 0.7}
