# A 6.7B-parameter GPT on eight single-GPU hosts. Sizes and times are worked out from the model.
topology: two-racks
jobs:
  - name: gpt
    model: {layers: 32, hidden: 4096, heads: 32, seq: 2048, vocab: 51200}
    parallel: {pp: 4, dp: 2}
    batch: {global: 16, micro: 1}
    schedule: {kind: 1f1b}                      # Or gpipe.
    gradients: {bucket: 500MB}
