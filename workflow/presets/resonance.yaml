# A worked example on simulated data: a resonance's mass and half-width, in GeV, from noisy calorimeter pulses.
study: general
example: {name: resonance, labelled: 150000}
samples:
  - {name: run, count: 5000, truth: {location: 91.2, scale: 2.5}}

inputs: {columns: signal}
label: {columns: mass}
network: {kind: resnet-1d, width: 8, stages: [1, 1, 1]}
training: {steps: 4000, batch_size: 128, learning_rate: 0.005, checks: 5}
members: 2

density: {density: cauchy, range: [70, 110]}
