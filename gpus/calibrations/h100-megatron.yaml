# Fitted by `echelon calibrate` to 9 measurements.
version: 1
gpus: ["h100"]
framework: "megatron"
precision: bf16
times:
  matmul: 0.8519
  depth: 177.8
  area: 7.997e+05
  memory: 0.5747
  attention: 0.2756
  launch_us: 24.96
  exposed: 0.2687
  spread: 0.009892
  encoder: 1
  experts: 1
  cnn: 1
