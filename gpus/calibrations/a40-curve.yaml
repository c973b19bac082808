# Fitted by `echelon calibrate` to 347 measurements.
version: 1
gpus: ["a40"]
curve:
  base_w: 77.49
  knee: 0.9115
  least_voltage: 0.7318
  crest: 1.384
  softness: 6.085
