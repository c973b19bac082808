# Qwen3 with 32 billion parameters, in pre-training.
version: 1
layers: 64
hidden: 5120
heads: 64
kv_heads: 8
head_dim: 128
ffn: 25600
gated: true
seq: 4096
vocab: 151936
tied: false
