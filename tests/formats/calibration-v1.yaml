version: 1
gpus: ["gpu-v1"]
framework: "megatron"
precision: bf16
times: {matmul: 0.4, depth: 300, area: 8e+05, memory: 0.5, attention: 0.3, launch_us: 40, exposed: 1, spread: 0.01,
  encoder: 1, experts: 1.5, cnn: 1}
curve: {base_w: 60, knee: 0.6, least_voltage: 0.8, crest: 1.5, softness: 6}
