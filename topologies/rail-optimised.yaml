# RoCE for eight-GPU hosts: each leaf takes the same NIC of 16 hosts, and spines join the rails.
version: 1
generate: rail-optimised
hosts: 32
host: {gpus: 8, nics: 8, nvlink: {rate: 360GB/s, latency: 0.7us}}
nic: {rate: 400Gbps, latency: 2us}
hosts_per_leaf: 16
leaves_per_pod: 64
core_oversubscription: "7:1"
routing: ecmp
nccl: {pxn: true}
