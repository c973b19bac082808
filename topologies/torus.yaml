# 64 accelerators, each linked to its six neighbours and forwarding for them. A torus does not grow.
version: 1
generate: torus
dimensions: [4, 4, 4]          # Hosts are numbered along the first dimension first.
nic: {rate: 400Gbps, latency: 1us}
