# Llama 3.1 405B on 1,024 H100s, from Megatron-Bridge's performance archive and recipe (067f987): 326 tokens/s a GPU.
topology: dgx-h100
jobs:
  - name: llama
    model: llama3-405b
    parallel: {tp: 8, cp: 2, dp: 8, pp: 8, zero: 1, sequence_parallel: true, split: [15, 16, 16, 16, 16, 16, 16, 15]}
    batch: {global: 1536}
    schedule: {kind: interleaved, chunks: 8}
    precision: fp8
    parameter_precision: fp8
    overlap: {tp: true, parameters: true}
    gradients: {bucket: 80MB, bucketed: first}
    measured: 37.7s
