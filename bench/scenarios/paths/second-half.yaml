# Half of examples/testbed-ecmp.yaml, as a job of its own.
topology: {generate: leaf-spine, hosts: 8, hosts_per_leaf: 4, spines: 4, nic: 100Mbps, routing: ecmp}
jobs:
  - name: second
    placement: [h2, h3, h6, h7]
    tasks:
      - {id: shard0, allreduce: 8MB, ranks: [0, 2], comm: dp0}
      - {id: shard1, allreduce: 8MB, ranks: [1, 3], comm: dp1}
