# NVIDIA V100 SXM2. Rates (without sparsity), memory and the limit are the data sheet's. The rest are estimates.
version: 1
tflops: {fp32: 15.7, bf16: 125}
memory: 32GiB
bandwidth: 900GB/s
clock_mhz: 1530
attention: standard
power: {limit: 300W, base: 55W, compute: 260W, memory: 90W}
heat: {throttle: 83C, kelvin_per_watt: 0.14, time_constant: 30s}
