# Llama 3 with 70 billion parameters.
version: 1
layers: 80
hidden: 8192
heads: 64
kv_heads: 8
ffn: 28672
gated: true
seq: 8192
vocab: 128256
tied: false
