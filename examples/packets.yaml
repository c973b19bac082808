# Eight hosts under two leaves. Each replica's gradients cross the spines, where connections collide.
topology:
  generate: leaf-spine
  hosts: 8
  hosts_per_leaf: 4
  nic: {rate: 400Gbps, latency: 1us}
  fabric: {congestion_control: dcqcn, buffer: 32MiB}
jobs:
  - name: replicas
    placement: [h0, h4, h1, h5, h2, h6, h3, h7]
    iterations: 4
    parallel: {dp: 8}
    layers: 4
    batch: {global: 8}
    compute: {forward: 2ms}
    gradients: {size: 200MB, bucket: 50MB}
