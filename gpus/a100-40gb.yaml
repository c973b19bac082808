# NVIDIA A100 SXM with 40 GB, by its data sheet.
version: 1
like: a100
memory: 40GiB
bandwidth: 1555GB/s
