# Qwen3 with 235 billion parameters, of which a token uses 22, in pre-training.
version: 1
layers: 94
hidden: 4096
heads: 64
kv_heads: 4
head_dim: 128
ffn: 1536
experts: 128
top_k: 8
gated: true
seq: 4096
vocab: 151936
tied: false
