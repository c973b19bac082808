# Llama 3.1 with 405 billion parameters.
version: 1
layers: 126
hidden: 16384
heads: 128
kv_heads: 8
ffn: 53248
gated: true
seq: 8192
vocab: 128256
tied: false
