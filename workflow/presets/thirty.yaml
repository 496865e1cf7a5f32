# config.yaml's 30 members, six spectra, eleven methods and 200 replicates of 360,000, with training and pools
# cut to about 90 minutes on 2 cores. `make thirty` runs it on a local SLURM.
name: thirty
gpus: false

# Three quarters of the cost: 31 trainings, each of steps × batch_size tracks.
training:
  steps: 4000
  batch_size: 256
  learning_rate: 6e-3
  epochs: null
  checks: 6
  patience: null
network: { kind: hexagonal, width: 16, blocks: 3, context: 64 } # only width 16 has the fast CPU loops

# Most of the rest: 31 members predict 2 × test_events + tuning_events tracks of each spectrum.
test_events: 60_000
tuning_events: 30_000
spectra:
  - { name: 2.7 keV, source: { energy: 2.7 } }
  - { name: 4.5 keV, source: { energy: 4.5 } }
  - { name: 6.4 keV, source: { energy: 6.4 } }
  - { name: 8 keV, source: { energy: 8.0 } }
  - { name: PL1, source: { power_law: 1 } }
  - { name: PL2, source: { power_law: 2 }, test_events: 360_000, tuning_events: 100_000 }

# These cost little.
training_set:
  source: { power_law: 1, band: [1.5, 9] } # soft tracks are smaller, so a minute sees more of them
  events: 1_000_000
  validation_events: 10_000
shard_events: 500_000
training_threads: 1
members_per_prediction: 16
bootstrap: { jobs: 1 }
