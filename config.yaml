# The full study, at the paper's sizes. A preset or a file of your own is laid over this one: mappings merge,
# and lists are replaced whole. See docs/configuration.md.
study: polarimetry # or observations, general or tables, which have keys of their own
name: full # results go to results/NAME/
seed: 1 # each random stream derives from it and from the name of its shard, member or replicate

# Your site. Nothing in these two keys makes a job run again.
gpus: true # false on a cluster without GPUs
cluster: # null is the site's default
  account: null
  partition: null
  gpu_partition: null # by default `partition`: asking for a GPU does not choose a GPU partition
  gpu_model: null # as `sinfo -o %G` spells it, such as a100
  gres: false # true where sbatch wants --gres=gpu:1 and refuses --gpus
  qos: null
  gpu_qos: null
  constraint: null
  gpu_constraint: null # such as a100|h100
  extra: null # further options of sbatch, such as --reservation=astro
  time_factor: 1 # scales the time that jobs ask for
  max_minutes: 1440 # the partitions' time limit; no request exceeds it

# Any of the settings in docs/simulator.md, or the name of a YAML file of them, which replaces these.
detector:
  pressure: 645 # mbar
  gas_only: false
thresholds: null # follow the detector's noise: { cluster: 20, moments: 36 } ADC counts for this one
shard_events: 2_000_000 # the most in one file, with at most 2,000 files a pool; a change gives other tracks

# A source is { energy: 6.4 }, { power_law: 2, band: [2, 8] } or { table: [[1, 0.5], [9, 0.1]] }, in keV.
# `files` may take its place, here and in a spectrum.
training_set:
  source: { power_law: 0, band: [1, 9] } # flat
  events: 3_000_000
  validation_events: 100_000
  # What differs from the detector above, such as spread: { gain: 0.2 }. Members scale charges by this gain.
  detector: {}

members: # by loss, and named gaussian-00 and so on; 2,000 at most
  gaussian: 20
  von-mises: 10
  classifier: 1 # the single CNN that the paper compares with
network: # or the paper's: { kind: square, size: 50, width: 64, stages: [2, 2, 2, 2] }
  kind: hexagonal
  width: 32 # 16 is by far the fastest on a CPU
  blocks: 4
  context: 128 # the width of the layers that see the whole track
  frame: axis # angles are predicted relative to the track's `axis`, or to the `lattice`
  faint_share: 0.35 # pixels up to this share of a track's mean pixel charge pass only the first layer
start_from: null # a model whose first member gives the initial weights; loss and network must fit it
imitate: false # true learns that model's answers, not the truth
training:
  optimizer: muon # or adamw, sgd
  learning_rate: 3e-3 # the peak of a short rise and a linear fall
  weight_decay: 0.01
  batch_size: 2048
  steps: null # training ends after `steps` or `epochs`, whichever comes first
  epochs: 30
  checks: 20 # how many times to validate; the best weights are kept
  patience: 8 # stop after this many checks without progress
batch_sizes: [] # if given, the members of each loss take these in turn
training_threads: 8 # on a GPU, they build the batches
checkpoint_seconds: 60 # the most training that an interruption can cost
members_per_prediction: 1 # more means fewer jobs, but a new member may repeat its group's predictions

test_events: 360_000 # in each of a spectrum's polarized and unpolarized pools
tuning_events: 360_000
spectra: # the table's columns; each may set its own test_events, tuning_events and angle_deg (30)
  - { name: 2.7 keV, source: { energy: 2.7 } }
  - { name: 4.5 keV, source: { energy: 4.5 } }
  - { name: 6.4 keV, source: { energy: 6.4 } }
  - { name: 8 keV, source: { energy: 8.0 } }
  - { name: PL1, source: { power_law: 1 } }
  - { name: PL2, source: { power_law: 2 } }

# `size` (default: all) of the members with these losses, chosen at `random` or by lowest validation error.
ensembles:
  - { name: classifier, losses: [classifier], size: 1 }
  - { name: single, losses: [gaussian], size: 1 }
  - { name: random, losses: [gaussian], size: 10 }
  - { name: top, losses: [gaussian], size: 10, choice: top-error }
  - { name: von-mises, losses: [von-mises] }
  - { name: all, losses: [gaussian, von-mises] }

methods: # the table's rows (docs/study.md); plain and weighted moments must be among them
  - { name: Moments, angles: moments }
  - { name: Moments with cut, angles: moments, weighting: ellipticity-cut }
  - { name: Weighted moments, angles: moments, weighting: ellipticity }
  - { name: Classifier with cuts, angles: classifier, weighting: confidence-cut }
  - { name: Single network, angles: single }
  - { name: Weighted single network, angles: single, weighting: sigma }
  - { name: Ensemble, angles: random }
  - { name: Weighted random ensemble, angles: random, weighting: sigma }
  - { name: Weighted top-error ensemble, angles: top, weighting: sigma }
  - { name: Weighted von Mises ensemble, angles: von-mises, weighting: sigma }
  - { name: Exact likelihood, angles: all, weighting: exact }

# Unless given, `lambdas` run from 0 to 6 in steps of 0.1, and `confidence_cuts` from 0 to 0.9 in steps of 0.05.
tuning:
  ellipticity_cut: 0.2 # the share of events that it removes
bootstrap:
  replicates: 200
  events: 360_000
  jobs: 4 # for each spectrum; it changes no result
figures:
  angle_bins: 24
  tracks: 2 # drawn for each spectrum

export: # for the target `model`
  members: null # a list of names; null is all but the classifier
  calibration: # `pressure_change` (95 mbar) sets how far the varied detectors' pressures lie
    events: 4_000_000 # in the nominal detector
    varied_events: 500_000 # in each of nine varied ones
    gain_range: 2.25 # files whose gain is lower by up to this factor can be rescaled
    shape_events: null # for measuring a file's detector; null is half of `events`
