# 16,384 GPUs, for `./dev bench coordinator`.
version: 1
generate: leaf-spine
hosts: 2048
host: {gpus: 8, nics: 8, nvlink: 300GB/s}
nic: {rate: 200Gbps, latency: 1us}
hosts_per_leaf: 8
oversubscription: "4:1"
routing: ecmp
