# Ethernet in two tiers, with one GPU a host. With no `hosts`, a cluster has as many as its jobs need.
version: 1
generate: leaf-spine
hosts: 32
nic: {rate: 100Gbps, latency: 1us}
hosts_per_leaf: 8
oversubscription: "2:1"        # A leaf has 800 Gbit/s down and 400 Gbit/s up,
spines: 4                      # over one link to each spine.
routing: ecmp                  # Connections can collide. For perfect spraying, use one spine.
