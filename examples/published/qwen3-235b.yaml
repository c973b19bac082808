# Qwen3-235B-A22B on 256 H100s, from Megatron-Bridge's performance archive and recipe (067f987): 1,712 tokens/s a GPU.
topology: dgx-h100
jobs:
  - name: qwen
    model: {from: qwen3-235b-a22b, seq: 4096}
    parallel: {tp: 2, dp: 16, pp: 8, ep: 32, etp: 1, zero: 1, sequence_parallel: true, split: [11, 12, 12, 12, 12, 12, 12, 11]}
    batch: {global: 8192}
    schedule: {kind: interleaved, chunks: 4}
    precision: fp8
    parameter_precision: fp8
    overlap: {tp: false, ep: true, parameters: true}
    gradients: {bucket: 80MB, bucketed: first}
    measured: 76.6s
