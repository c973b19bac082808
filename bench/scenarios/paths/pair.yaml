# One all-reduce between two hosts.
topology: {generate: leaf-spine, hosts: 2, nic: 20Mbps}
jobs:
  - name: replicas
    placement: [h0, h1]
    tasks:
      - {id: gradients, allreduce: 2MB, ranks: [0, 1], comm: dp}
