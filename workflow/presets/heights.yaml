# A worked example on simulated data: the mean and spread of people's heights, in cm, from noisy images.
study: general
example: {name: heights, labelled: 80000}
samples:
  - {name: town, count: 5000, truth: {location: 172, scale: 7}}

inputs: {columns: image}
label: {columns: height}
network: {kind: resnet-2d, width: 6, stages: [1, 1, 1]}
training: {steps: 2400, batch_size: 64, learning_rate: 0.005, checks: 5}
members: 2

density: {density: gaussian}
