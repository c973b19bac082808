# Llama 3 70B on 256 H100s in two sites 100 km apart. Each site has whole pipelines, so only gradients cross.
topology:
  generate: rail-optimised
  host: {gpu: h100, gpus: 8, nics: 8, nvlink: {rate: 360GB/s, latency: 0.7us}}
  nic: {rate: 400Gbps, latency: 2us, efficiency: 96%}
  hosts_per_leaf: 8
  sites: {count: 2, rate: 800Gbps, latency: 500us}
jobs:
  - name: llama
    model: llama3-70b
    parallel: {tp: 8, pp: 4, dp: 8, zero: 1, sequence_parallel: true, order: tp-pp-dp}
    batch: {global: 256}
    schedule: {kind: interleaved, chunks: 5}
    overlap: {tp: true, parameters: true}
