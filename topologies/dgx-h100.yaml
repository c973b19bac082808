# NVIDIA DGX H100 hosts on a rail-optimised InfiniBand fat tree, laid out like a SuperPOD.
# Rates are the data sheets'. Efficiencies and latencies are estimates.
version: 1
generate: rail-optimised
hosts: 32                      # Given by name, the cluster grows to fit its jobs.
host:
  gpu: h100
  gpus: 8
  nics: 8
  nvlink: {rate: 450GB/s, efficiency: 80%, latency: 0.7us}    # Each way, without in-switch reduction.
nic: {rate: 400Gbps, efficiency: 96%, latency: 2us}           # NDR. The latency includes NCCL's proxy.
switch_latency: 0.3us
hosts_per_leaf: 32             # 64-port switches, half of them down.
leaves_per_pod: 32             # A third tier joins more than 128 hosts.
routing: destination
nccl: {allreduce: fastest, nvls: true, pxn: true, launch: 8us}
