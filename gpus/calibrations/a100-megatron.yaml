# Fitted by `echelon calibrate` to 1491 measurements.
version: 1
gpus: ["a100", "a100-40gb"]
framework: "megatron"
precision: bf16
times:
  matmul: 1
  depth: 579
  area: 6.169e+05
  memory: 1
  attention: 0.4
  launch_us: 35.97
  exposed: 1.195
  spread: 0.05471
  encoder: 1
  experts: 1
  cnn: 1
