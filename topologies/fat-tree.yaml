# The three-tier fat tree of 16-port switches, with one GPU a host. It is full at 1,024 hosts.
version: 1
generate: fat-tree
hosts: 128
nic: {rate: 200Gbps, latency: 1us}
hosts_per_leaf: 8
leaves_per_pod: 8
oversubscription: 1            # Between leaves and spines.
core_oversubscription: 1       # Between pods.
routing: ecmp
