# The paper's own network and training recipe, at config.yaml's sizes. It needs GPUs, for days.
name: paper

network: { kind: square, size: 50, width: 64, stages: [2, 2, 2, 2] }
training:
  optimizer: sgd
  learning_rate: 1e-2
  weight_decay: 5e-5
  epochs: 150
  checks: 150
  patience: 15
batch_sizes: [512, 1024, 2048] # members take these in turn
