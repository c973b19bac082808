# NVIDIA DGX A100 hosts on a rail-optimised InfiniBand fat tree, laid out like a SuperPOD.
# Rates are the data sheets'. Efficiencies and latencies are estimates, except where a source is given.
version: 1
generate: rail-optimised
hosts: 20                      # Given by name, the cluster grows to fit its jobs.
host:
  gpu: a100
  gpus: 8
  nics: 8
  # Each way. 78% is the bus bandwidth of 235 GB/s in SuperBench's published all-reduce log for such a host.
  nvlink: {rate: 300GB/s, efficiency: 78%, latency: 0.8us}
nic: {rate: 200Gbps, efficiency: 96%, latency: 2us}    # HDR. The latency includes NCCL's proxy.
switch_latency: 0.3us
hosts_per_leaf: 20             # 40-port switches, half of them down.
leaves_per_pod: 40             # A third tier joins more than 100 hosts.
routing: destination
nccl: {allreduce: fastest, pxn: true, launch: 8us}
