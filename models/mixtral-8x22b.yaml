# Mixtral 8x22B, at a sequence length that is usual for training.
version: 1
layers: 56
hidden: 6144
heads: 48
kv_heads: 8
ffn: 16384
gated: true
experts: 8
top_k: 2
seq: 4096
vocab: 32768
tied: false
