# Mixtral 8x7B, at a sequence length that is usual for training.
version: 1
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
ffn: 14336
gated: true
experts: 8
top_k: 2
seq: 4096
vocab: 32000
tied: false
