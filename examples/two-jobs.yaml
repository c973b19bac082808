# Two data-parallel jobs, each with two hosts in either rack, so that their rings share the uplinks.
topology:
  generate: leaf-spine
  nic: 100Gbps
  hosts_per_leaf: 4
  oversubscription: "4:1"
horizon: 30s
jobs:
  - name: vision
    placement: [h0, h1, h4, h5]
    parallel: {dp: 4}
    batch: {global: 4}
    compute: {forward: 100ms, backward: 200ms}
    gradients: {size: 1.5GB, bucket: 250MB}
  - name: speech
    placement: [h2, h3, h6, h7]
    start: 10ms
    parallel: {dp: 4}
    batch: {global: 4}
    compute: {forward: 110ms, backward: 200ms}
    gradients: {size: 1.4GB, bucket: 350MB}
