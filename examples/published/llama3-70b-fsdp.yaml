# Llama 3.1 70B on 256 H100s, from torchtitan's benchmarks (b5bcd76, table 4): 829 tokens/s a GPU.
# Those GPUs ran at 500 W, and had slower memory than the H100 here.
topology: dgx-h100
hardware: {power_limit: 500W}
jobs:
  - name: llama
    model: llama3-70b
    framework: pytorch
    parallel: {tp: 8, dp: 32, zero: 3, sequence_parallel: true}
    batch: {global: 512, micro: 16}
    recompute: full
    precision: fp8
    gradient_precision: fp32
    parameter_precision: fp8
    overlap: {tp: false}
    measured: 19.8s
