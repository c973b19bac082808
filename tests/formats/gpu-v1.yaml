version: 1
tflops: {fp32: 20, tf32: 150, bf16: 300, fp8: 600}
memory: 64GiB
bandwidth: 2000GB/s
clock_mhz: 1500
attention: flash
power: {limit: 400W, base: 80W, compute: 400W, memory: 150W}
heat: {throttle: 85C, kelvin_per_watt: 0.1, time_constant: 30s}
