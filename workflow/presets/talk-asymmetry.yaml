# The first example of Gliske's talk: sin(φ − φ_S) against x_B from 500 simulated events, directly and through the KDE.
study: tables
gpus: false

target:
  events: 500
  bins: [2, 5, 10]
  bandwidth: 0.02
