# Each host holds the two tensor shards of one stage of one replica, and they share its NIC.
topology: {generate: leaf-spine, hosts: 4, nic: 200Mbps, host: {gpus: 2, nics: 1, nvlink: 100Gbps}}
jobs:
  - name: gpt
    parallel: {tp: 2, pp: 2, dp: 2, zero: 2}
    batch: {global: 8}
    compute: {forward: 30ms}
    activation: 1MB
    gradients: {size: 2MB, bucket: 1MB}
