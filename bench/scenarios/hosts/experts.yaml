# All-to-alls among four ranks on two hosts share each NIC with the gradients' all-reduces.
topology: {generate: leaf-spine, hosts: 4, nic: 200Mbps, host: {gpus: 2, nics: 1, nvlink: 100Gbps}}
jobs:
  - name: moe
    layers: 4
    parallel: {dp: 8, ep: 4}
    batch: {global: 8}
    compute: {forward: 200ms}
    alltoall: 1MB
    gradients: {size: 2MB, experts: 2MB, bucket: 500KB}
