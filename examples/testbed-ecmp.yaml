# Two replicas of four shards, one replica under each leaf. All four all-reduces cross the spines at once, so two
# that hash onto one uplink slow the iteration.
topology: {generate: leaf-spine, hosts: 8, hosts_per_leaf: 4, spines: 4, nic: 100Mbps, routing: ecmp}
jobs:
  - name: replicas
    placement: [h0, h1, h2, h3, h4, h5, h6, h7]
    tasks:
      - {id: shard0, allreduce: 8MB, ranks: [0, 4], comm: dp0}
      - {id: shard1, allreduce: 8MB, ranks: [1, 5], comm: dp1}
      - {id: shard2, allreduce: 8MB, ranks: [2, 6], comm: dp2}
      - {id: shard3, allreduce: 8MB, ranks: [3, 7], comm: dp3}
