# Llama 3 8B on two hosts. Its times follow its layout, so `echelon sim --sweep` can compare layouts.
topology: dgx-h100
jobs:
  - name: llama
    model: llama3-8b                # A name, a file, or a Hugging Face config.json.
    parallel: {tp: 2, pp: 2, dp: 4, zero: 1, sequence_parallel: true}
    batch: {global: 64, micro: 1}
