# Eight separate networks, one for each rail. Traffic changes rail over NVLink.
version: 1
generate: rail-only
hosts: 32
host: {gpus: 8, nics: 8, nvlink: {rate: 360GB/s, latency: 0.7us}}
nic: {rate: 400Gbps, latency: 2us}
hosts_per_leaf: 32             # With more hosts, each rail gets spines of its own.
