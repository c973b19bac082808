# Fitted by `echelon calibrate` to 7 measurements.
version: 1
gpus: ["h100"]
framework: "pytorch"
precision: fp8
times:
  matmul: 0.4564
  depth: 188.4
  area: 1.064e+06
  memory: 1
  attention: 0.1778
  launch_us: 25
  exposed: 0.8
  spread: 0.01022
  encoder: 1
  experts: 1
  cnn: 1
