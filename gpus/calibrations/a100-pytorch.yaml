# Fitted by `echelon calibrate` to 139 measurements.
version: 1
gpus: ["a100", "a100-40gb"]
framework: "pytorch"
precision: bf16
times:
  matmul: 0.7609
  depth: 169.4
  area: 3.694e+05
  memory: 1
  attention: 0.3223
  launch_us: 25
  exposed: 0.8
  spread: 0.01013
  encoder: 1
  experts: 1
  cnn: 1
