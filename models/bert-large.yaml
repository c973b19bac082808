# BERT-Large, in pre-training.
version: 1
family: encoder
layers: 24
hidden: 1024
heads: 16
seq: 512
vocab: 30522
positions: 512
