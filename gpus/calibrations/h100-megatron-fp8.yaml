# Fitted by `echelon calibrate` to 4 measurements.
version: 1
gpus: ["h100"]
framework: "megatron"
precision: fp8
times:
  matmul: 0.6017
  depth: 220.9
  area: 1.129e+06
  memory: 0.6832
  attention: 0.7076
  launch_us: 25.01
  exposed: 0.8
  spread: 0.01013
  encoder: 1
  experts: 1.935
  cnn: 1
