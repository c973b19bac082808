# Fitted by `echelon calibrate` to 139 measurements.
version: 1
gpus: ["a100", "a100-40gb"]
framework: "pytorch"
precision: bf16
times:
  matmul: 0.7685
  depth: 168.2
  area: 7.483e+05
  memory: 1
  attention: 0.3248
  launch_us: 25
  exposed: 0.8
  spread: 0.009822
  encoder: 1
  experts: 1
  cnn: 1
