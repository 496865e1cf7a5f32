# The full study, at the paper's sizes. docs/configuration.md explains every key.
# A preset or a file of your own is laid over this one: mappings merge, and lists are replaced whole.
study: polarimetry
name: full # results go to results/NAME/
seed: 1

# Your site. Nothing in these two keys makes a job run again.
gpus: true # false on a cluster without GPUs
cluster:
  account: null
  partition: null # null is the site's default
  gpu_partition: null
  gpu_model: null # such as a100
  gres: false # true where sbatch wants --gres=gpu:1 and refuses --gpus
  qos: null
  gpu_qos: null
  constraint: null
  gpu_constraint: null
  extra: null # further options of sbatch, such as --reservation=astro
  time_factor: 1 # scales the time that jobs ask for
  max_minutes: 1440 # the partitions' time limit

detector: # or the name of a file of these settings
  pressure: 645 # mbar
  gas_only: false
thresholds: null # follow the detector's noise: { cluster: 20, moments: 36 } ADC counts for this one
shard_events: 2_000_000

training_set:
  source: { power_law: 0, band: [1, 9] } # flat, in keV
  events: 3_000_000
  validation_events: 100_000
  detector: {} # what differs from the detector above

members: # by loss; the classifier is the single CNN that the paper compares with
  gaussian: 20
  von-mises: 10
  classifier: 1
network:
  kind: hexagonal
  width: 32
  blocks: 4
  context: 128
  frame: axis
  faint_share: 0.35
start_from: null # the folder of a model whose weights the members start from
imitate: false # true learns that model's answers, not the truth
training:
  optimizer: muon
  learning_rate: 3e-3
  weight_decay: 0.01
  batch_size: 2048
  steps: null
  epochs: 30
  checks: 20
  patience: 8
training_threads: 8
checkpoint_seconds: 60
members_per_prediction: 1

test_events: 360_000 # in each of a spectrum's polarized and unpolarized pools
tuning_events: 360_000
spectra:
  - { name: 2.7 keV, source: { energy: 2.7 } }
  - { name: 4.5 keV, source: { energy: 4.5 } }
  - { name: 6.4 keV, source: { energy: 6.4 } }
  - { name: 8 keV, source: { energy: 8.0 } }
  - { name: PL1, source: { power_law: 1 } }
  - { name: PL2, source: { power_law: 2 } }

ensembles:
  - { name: classifier, losses: [classifier], size: 1 }
  - { name: single, losses: [gaussian], size: 1 }
  - { name: random, losses: [gaussian], size: 10 }
  - { name: top, losses: [gaussian], size: 10, choice: top-error }
  - { name: von-mises, losses: [von-mises] }
  - { name: all, losses: [gaussian, von-mises] }
methods:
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
tuning: # lambdas, unless given, run from 0 to 6 in steps of 0.1
  ellipticity_cut: 0.2
bootstrap:
  replicates: 200
  events: 360_000
  jobs: 4 # for each spectrum
figures:
  angle_bins: 24

export: # for the target `model`
  members: null # all but the classifier
  calibration: { events: 4_000_000, varied_events: 500_000, gain_range: 2.25, shape_events: null }
