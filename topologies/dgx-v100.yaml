# NVIDIA DGX-1 hosts with eight V100s, on an InfiniBand fat tree.
# Rates are the data sheet's. Efficiencies and latencies are estimates.
version: 1
generate: fat-tree
hosts: 4                       # Given by name, the cluster grows to fit its jobs.
host:
  gpu: v100
  gpus: 8
  nics: 4                      # Two GPUs share each one.
  # Six links of 25 GB/s each way. They form a cube mesh, which rings can fill; here it is a switch.
  nvlink: {rate: 150GB/s, efficiency: 85%, latency: 0.8us}
nic: {rate: 100Gbps, efficiency: 96%, latency: 2us}    # EDR. The latency includes NCCL's proxy.
switch_latency: 0.3us
hosts_per_leaf: 4              # 36-port switches, with 16 ports down.
leaves_per_pod: 36
routing: destination
nccl: {allreduce: fastest, launch: 8us}
