# NVIDIA A100 SXM with 80 GB. Rates (without sparsity), memory and the limit are the data sheet's. The rest are estimates.
version: 1
tflops: {fp32: 19.5, tf32: 156, bf16: 312}
memory: 80GiB
bandwidth: 2039GB/s
clock_mhz: 1410
attention: standard
power: {limit: 400W, base: 85W, compute: 420W, memory: 160W}
heat: {throttle: 85C, kelvin_per_watt: 0.11, time_constant: 30s}
