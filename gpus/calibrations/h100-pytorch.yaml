# Fitted by `echelon calibrate` to 70 measurements.
version: 1
gpus: ["h100"]
framework: "pytorch"
precision: bf16
times:
  matmul: 0.693
  depth: 87.35
  area: 7.217e+06
  memory: 1
  attention: 0.1933
  launch_us: 25
  exposed: 0.8
  spread: 0.02423
  encoder: 1
  experts: 1
  cnn: 1
