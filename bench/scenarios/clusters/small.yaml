# 256 GPUs, for `./dev bench coordinator`.
version: 1
generate: leaf-spine
hosts: 32
host: {gpus: 8, nics: 8, nvlink: 300GB/s}
nic: {rate: 200Gbps, latency: 1us}
hosts_per_leaf: 4
oversubscription: "4:1"
routing: ecmp
