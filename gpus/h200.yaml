# NVIDIA H200 SXM, by its data sheet.
version: 1
like: h100
memory: 141GiB
bandwidth: 4800GB/s
