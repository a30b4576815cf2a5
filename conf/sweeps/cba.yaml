# A W&B sweep that drives `mer fit` by its validation score. Set your data below, then:
#   wandb sweep conf/sweeps/cba.yaml
#   wandb agent SWEEP_ID
program: mer
command:
  - ${program}
  - fit
  - --config=cba
  - --config=wandb
  - --data.source=soundtracks
  - --data.root=data/soundtracks
  - ${args}
method: bayes
metric: {name: val/score, goal: maximize}
parameters:
  model.lr: {distribution: log_uniform_values, min: 0.0002, max: 0.005}
  model.network.dropout: {values: [0.1, 0.2, 0.4]}
  model.network.layers: {values: [1, 2, 3]}
  data.batch_size: {values: [16, 32, 64]}
