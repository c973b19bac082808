# Fitted by `echelon calibrate` to 340 measurements.
version: 1
gpus: ["v100"]
curve:
  base_w: 53.19
  knee: 0.6161
  least_voltage: 0.7929
  crest: 1.528
  softness: 6.057
