# Blocking all-to-alls among eight ranks share 100 Gbit/s NICs with the gradient all-reduces.
topology: leaf-spine
jobs:
  - name: moe
    model: {layers: 12, hidden: 2048, heads: 16, seq: 2048, vocab: 51200, experts: 16, top_k: 2}
    parallel: {dp: 16, ep: 8}
    batch: {global: 128, micro: 8}
    gradients: {bucket: 100MB}
