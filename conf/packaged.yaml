# The model in the package. scripts/train_packaged.py builds its table and runs this.
model:
  class_path: mer.tasks.CurveTask
  init_args:
    # The regressions are solved before the first epoch. Only runs that start from this model train its head.
    lr: 1.0e-12
    network:
      class_path: mer.nn.compact.Compact
data:
  scale: [-1, 1]
  context: 0
trainer:
  max_epochs: 1
