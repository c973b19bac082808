# NVIDIA H100 SXM. Rates (without sparsity), memory and the limit are the data sheet's. The rest are estimates.
version: 1
tflops: {fp32: 67, tf32: 494.5, bf16: 989, fp8: 1979}
memory: 80GiB
bandwidth: 3350GB/s
clock_mhz: 1980
attention: flash
power: {limit: 700W, base: 120W, compute: 850W, memory: 250W}
heat: {throttle: 87C, kelvin_per_watt: 0.065, time_constant: 30s}
