# Llama 2 with 7 billion parameters.
version: 1
layers: 32
hidden: 4096
heads: 32
ffn: 11008
gated: true
seq: 4096
vocab: 32000
tied: false
