# Azure's ND A100 v4 machines: eight A100s, each with its own 200 Gbit/s InfiniBand port.
# With rings, the efficiencies give the bus bandwidths in the Echo project's all-reduce logs: 231 GB/s
# in one machine, and 128 GB/s over two. The fabric's shape and the latencies are estimates.
version: 1
generate: fat-tree
hosts: 2                       # Given by name, the cluster grows to fit its jobs.
host:
  gpus: 8
  nics: 8
  nvlink: {rate: 300GB/s, efficiency: 77%, latency: 0.8us}
nic: {rate: 200Gbps, efficiency: 64%, latency: 2us}
switch_latency: 0.3us
hosts_per_leaf: 2
leaves_per_pod: 20
routing: destination
nccl: {allreduce: ring, pxn: true, launch: 8us}
