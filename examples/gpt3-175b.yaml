# GPT-3 on 256 GPUs, with tensor, pipeline and data parallelism. On this fabric there is little to gain.
topology: dgx-a100
jobs:
  - name: gpt
    model: {layers: 96, hidden: 12288, heads: 96, seq: 2048, vocab: 51200}
    parallel: {tp: 8, pp: 8, dp: 4, sequence_parallel: true}
    batch: {global: 256, micro: 1}
    schedule: {kind: interleaved, chunks: 3}      # Or gpipe, 1f1b, zero-bubble.
    recompute: selective                          # Or none, full.
