# NVIDIA A40. Rates (without sparsity), memory and the limit are the data sheet's. The rest are estimates.
version: 1
tflops: {fp32: 37.4, tf32: 74.8, bf16: 149.7}
memory: 48GiB
bandwidth: 696GB/s
clock_mhz: 1740
attention: standard
power: {limit: 300W, base: 70W, compute: 260W, memory: 110W}
heat: {throttle: 88C, kelvin_per_watt: 0.15, time_constant: 30s}
