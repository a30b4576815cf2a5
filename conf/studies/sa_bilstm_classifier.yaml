title: 'SA-Bi-LSTM: final classifier'
note: >-
  The paper's figure is the best of ten random splits that share speakers.
recipe: sa_bilstm
metrics: [accuracy, uar]
seeds: [0]
variations:
  - name: RBF SVM
    settings: {model.classifier: svm}
    paper: {label/accuracy: 0.7675}
  - name: Softmax
    settings: {model.classifier: softmax}
  - name: Logistic regression
    settings: {model.classifier: logistic}
  - name: PCA and SVM
    settings: {model.classifier: svm, model.reduction: pca}
  - name: LDA and SVM
    settings: {model.classifier: svm, model.reduction: lda}
