# The model in the package. scripts/train_packaged.py builds its table and runs this.
model:
  class_path: mer.tasks.CurveTask
  init_args:
    network:
      class_path: mer.nn.compact.Compact
data:
  scale: [-1, 1]
  context: 0
trainer:
  # The regressions are solved without epochs. Only runs that start from this model train its head.
  max_epochs: 0
