# A worked example on simulated data: how a line's settings change its defect rate, from inspection images.
study: general
example: {name: defects, labelled: 150000}
samples:
  - {name: line, count: 10000, truth: {intercept: -2, temperature: 0.8, speed: 0.4}}

inputs: {columns: image}
label: {columns: defect, kind: class}
network: {kind: resnet-2d, width: 8, stages: [1, 1]}
training: {steps: 1500, batch_size: 64, learning_rate: 0.01, checks: 5}
members: 2

density: {density: binomial, covariates: [temperature, speed]}
weighting: {by: class-probability}
