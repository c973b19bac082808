# GPT-2 with 1.5 billion parameters.
version: 1
layers: 48
hidden: 1600
heads: 25
seq: 1024
vocab: 50257
positions: 1024
