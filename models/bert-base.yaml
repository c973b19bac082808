# BERT-Base, in pre-training.
version: 1
family: encoder
layers: 12
hidden: 768
heads: 12
seq: 512
vocab: 30522
positions: 512
