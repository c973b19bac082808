# GPT-3, with the vocabulary as Megatron-LM pads it.
version: 1
layers: 96
hidden: 12288
heads: 96
seq: 2048
vocab: 51200
positions: 2048
