# Llama 3 with 8 billion parameters.
version: 1
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
ffn: 14336
gated: true
seq: 8192
vocab: 128256
tied: false
