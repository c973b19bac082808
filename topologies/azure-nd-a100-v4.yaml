# Azure's ND A100 v4 machines: eight A100s, each with its own 200 Gbit/s InfiniBand port.
# `echelon calibrate` fitted the efficiencies, the hosts' latencies and NCCL's times to the Echo project's
# all-reduce logs for 1 to 16 GPUs (github.com/NetX-lab/Echo). The fabric's shape is an estimate.
version: 1
generate: fat-tree
hosts: 2                       # Given by name, the cluster grows to fit its jobs.
host:
  gpu: a100-40gb
  gpus: 8
  nics: 8
  nvlink: {rate: 300GB/s, efficiency: 79.2%, latency: 0.84us}
nic: {rate: 200Gbps, efficiency: 64.1%, latency: 1.5us}
switch_latency: 0.3us
hosts_per_leaf: 2
leaves_per_pod: 20
routing: destination
nccl: {allreduce: ring, pxn: true, launch: 4.7us, ramp: 50us, copy: 667GB/s}
