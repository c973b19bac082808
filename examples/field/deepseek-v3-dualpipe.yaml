# DeepSeek-V3 on 1,024 H100s with 400G RoCE, under DualPipe, with experts across eight hosts.
topology:
  generate: rail-optimised
  host: {gpu: h100, gpus: 8, nics: 8, nvlink: {rate: 360GB/s, latency: 0.7us}}
  nic: {rate: 400Gbps, latency: 2us, efficiency: 96%}
  hosts_per_leaf: 16
  nccl: {pxn: true}
jobs:
  - name: deepseek
    model: deepseek-v3
    parallel: {pp: 16, dp: 64, ep: 64, zero: 1}
    batch: {global: 7680}
    schedule: dualpipe
    recompute: full
    precision: fp8
