# Fitted by `echelon calibrate` to 1491 measurements.
version: 1
gpus: ["a100", "a100-40gb"]
framework: "megatron"
precision: bf16
times:
  matmul: 0.8033
  depth: 298.6
  area: 8.003e+05
  memory: 0.8607
  attention: 0.4
  launch_us: 38.13
  exposed: 1.135
  spread: 0.01113
  encoder: 1
  experts: 1
  cnn: 1
