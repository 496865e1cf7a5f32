# The whole study in minutes on a laptop's CPU. Figures of merit are still those of 360,000 events.
name: quick
gpus: false

training_set:
  source: { power_law: 1, band: [1.5, 9] } # soft tracks are smaller, so a minute sees more of them
  events: 280_000
  validation_events: 5_000

members: { gaussian: 3, von-mises: 2, classifier: 1 }
network: { kind: hexagonal, width: 16, blocks: 3, context: 64 }
training:
  learning_rate: 6e-3
  batch_size: 128
  steps: 2200
  epochs: null
  checks: 6
  patience: null
training_threads: 1
members_per_prediction: 6

test_events: 10_000
tuning_events: 10_000
spectra:
  - { name: 2.7 keV, source: { energy: 2.7 } }
  - { name: 4.5 keV, source: { energy: 4.5 } }
  - { name: 6.4 keV, source: { energy: 6.4 } }
  - { name: 8 keV, source: { energy: 8.0 } }
  - { name: PL1, source: { power_law: 1 } }
  - { name: PL2, source: { power_law: 2 }, test_events: 60_000, tuning_events: 30_000 }

ensembles:
  - { name: classifier, losses: [classifier], size: 1 }
  - { name: single, losses: [gaussian], size: 1 }
  - { name: random, losses: [gaussian] }
  - { name: top, losses: [gaussian], size: 2, choice: top-error }
  - { name: von-mises, losses: [von-mises] }
  - { name: all, losses: [gaussian, von-mises] }
bootstrap: { jobs: 1 }

export:
  calibration: { events: 200_000, varied_events: 15_000 }
