# Every stage once, in about a minute, to check an installation or a cluster. Its numbers mean nothing.
name: smoke
gpus: false

training_set:
  events: 4_000
  validation_events: 500

members: { gaussian: 1, von-mises: 1, classifier: 1 }
network: { kind: hexagonal, width: 8, blocks: 1, context: 16 }
training:
  learning_rate: 1e-2
  batch_size: 64
  steps: 100
  epochs: null
  checks: 3
  patience: null
training_threads: 1
members_per_prediction: 3

test_events: 2_000
tuning_events: 2_000
spectra:
  - { name: PL2, source: { power_law: 2 } }

ensembles:
  - { name: classifier, losses: [classifier], size: 1 }
  - { name: single, losses: [gaussian], size: 1 }
  - { name: random, losses: [gaussian] }
  - { name: top, losses: [gaussian], size: 1, choice: top-error }
  - { name: von-mises, losses: [von-mises] }
  - { name: all, losses: [gaussian, von-mises] }
bootstrap: { replicates: 10, jobs: 2 }

export:
  calibration: { events: 2_000, varied_events: 1_000 }
