# Overlay: log the config, scores, plots, predictions and model to W&B. Audio is never uploaded.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: mer
