# Overlay: every GPU of every node. For several nodes, add --trainer.num_nodes.
trainer:
  strategy: ddp
  devices: auto
