# Experts on eight hosts under two leaves.
topology: {generate: leaf-spine, hosts: 8, hosts_per_leaf: 4, spines: 4, nic: 100Mbps, routing: ecmp}
jobs:
  - name: experts
    placement: [h0, h1, h2, h3, h4, h5, h6, h7]
    tasks:
      - {id: dispatch, alltoall: 8MB, ranks: [0, 1, 2, 3, 4, 5, 6, 7], comm: ep}
