# Six jobs arrive at a cluster of 64 GPUs, wait until enough are free, and give them back.
topology:
  generate: leaf-spine
  hosts: 8
  host: {gpu: a100, gpus: 8, nics: 2, nvlink: 240GB/s}
  nic: 100Gbps
  hosts_per_leaf: 3
  oversubscription: "2:1"
queue: fifo
jobs:
  - {name: a, start: 0h, iterations: 40000, model: llama3-8b, parallel: {dp: 32, zero: 3}, batch: {global: 32}}
  - {name: b, start: 1h, iterations: 90000, model: gpt2-xl, parallel: {dp: 32}, batch: {global: 128, micro: 4}}
  - {name: c, start: 2h, iterations: 20000, model: llama2-7b, parallel: {dp: 16, zero: 3}, batch: {global: 32}}
  - {name: d, start: 3h, iterations: 30000, model: llama3-8b, parallel: {dp: 64, zero: 3}, batch: {global: 64}}
  - {name: e, start: 1d, iterations: 500000, model: bert-large, parallel: {dp: 4}, batch: {global: 64, micro: 16}}
  - {name: f, start: 2d, iterations: 50000, model: gpt2-xl, parallel: {dp: 32}, batch: {global: 128, micro: 4}}
