# The 5-D test of Gliske's talk on a simulated spectrometer: 6 M events generated, 4.5 M accepted, 1.2 M data.
study: tables
gpus: false

spectrometer:
  generated: 6_000_000
  luminosity_ratio: 0.2606
  unfolding:
    variables:
      - { generated: pt_true, measured: pt, range: [0.05, 1.3], bins: 3 }
      - { generated: z_true, measured: z, range: [0.2, 0.8], bins: 3 }
      - { generated: y_true, measured: y, range: [0.3, 0.85], bins: 3 }
      - { generated: x_true, measured: x, range: [0.023, 0.4], bins: 3 }
    angle: { generated: phi_true, measured: phi }
    terms: [cos(phi), cos(2phi)]
    # The Monte Carlo is wrong beyond the ranges too, so what is smeared in is measured, not subtracted.
    background: fit
