# Three rings, each with one host under each of three leaves.
topology: {generate: leaf-spine, hosts: 9, hosts_per_leaf: 3, spines: 3, nic: 100Mbps, routing: ecmp}
jobs:
  - name: replicas
    placement: [h0, h1, h2, h3, h4, h5, h6, h7, h8]
    tasks:
      - {id: shard0, allreduce: 6MB, ranks: [0, 3, 6], comm: dp0}
      - {id: shard1, allreduce: 6MB, ranks: [1, 4, 7], comm: dp1}
      - {id: shard2, allreduce: 6MB, ranks: [2, 5, 8], comm: dp2}
