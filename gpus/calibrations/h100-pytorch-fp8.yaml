# Fitted by `echelon calibrate` to 7 measurements.
version: 1
gpus: ["h100"]
framework: "pytorch"
precision: fp8
times:
  matmul: 0.4574
  depth: 193.1
  area: 1.056e+06
  memory: 1
  attention: 0.1778
  launch_us: 25
  exposed: 0.8
  spread: 0.01024
  encoder: 1
  experts: 1
  cnn: 1
