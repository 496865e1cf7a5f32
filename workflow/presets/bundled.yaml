# Trains a model like the bundled one from scratch, on a GPU: results/bundled/model. See docs/model.md.
name: bundled
shard_events: 500_000

training_set:
  # Falling, as a telescope's spectra do, and sparse above copper's K edge, where the GEM takes over.
  source:
    power_law: null
    table: [[1, 0.5], [2, 1], [3, 0.8], [4.5, 0.55], [6.5, 0.4], [8.5, 0.3], [9, 0.04], [12, 0.02]]
  events: 24_000_000
  validation_events: 200_000
  detector:
    spread: { pressure: 0.15, diffusion: 0.05, gain: 0.1, noise: 0.2, corrected_gain: 2.1 }

members: { gaussian: 0, von-mises: 1, classifier: 0 }
network: { kind: hexagonal, width: 16, blocks: 6, context: 96 }
training:
  learning_rate: 4e-3
  batch_size: 8192
  epochs: 6
  checks: 10
  patience: null
training_threads: 10

spectra: []
export:
  calibration: { events: 12_000_000, varied_events: 1_000_000, shape_events: 4_000_000 }
