# Qwen3 with 8 billion parameters, in pre-training.
version: 1
layers: 36
hidden: 4096
heads: 32
kv_heads: 8
ffn: 12288
gated: true
seq: 4096
vocab: 151936
tied: false
