# Fitted by `echelon calibrate` to 70 measurements.
version: 1
gpus: ["h100"]
framework: "pytorch"
precision: bf16
times:
  matmul: 0.6667
  depth: 203.5
  area: 1.307e+06
  memory: 0.6501
  attention: 0.1888
  launch_us: 25
  exposed: 0.8
  spread: 0.01122
  encoder: 1
  experts: 1
  cnn: 1
