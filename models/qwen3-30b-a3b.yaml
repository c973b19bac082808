# Qwen3 with 30 billion parameters, of which a token uses 3, in pre-training.
version: 1
layers: 48
hidden: 2048
heads: 32
kv_heads: 4
head_dim: 128
ffn: 768
experts: 128
top_k: 8
gated: true
seq: 4096
vocab: 151936
tied: false
