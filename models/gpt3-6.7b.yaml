# GPT-3 with 6.7 billion parameters, and the vocabulary as Megatron-LM pads it.
version: 1
layers: 32
hidden: 4096
heads: 32
seq: 2048
vocab: 51200
positions: 2048
