# DeepSeek 16B under torchtitan on 128 A100s of Perlmutter, from CCL-Bench (1d257f0).
# That run's all-to-alls moved 2.4 GB/s on 25 GB/s links. Its source gives no cause, and the model has none.
topology:
  generate: leaf-spine
  host: {gpu: a100-40gb, gpus: 4, nics: 4, nvlink: {rate: 300GB/s, efficiency: 78%, latency: 0.8us}}
  nic: {rate: 200Gbps, efficiency: 96%, latency: 2us}
  hosts_per_leaf: 4
  routing: spraying              # Slingshot routes adaptively.
jobs:
  - name: deepseek
    model: {from: deepseek-v2-lite, seq: 2048}
    framework: pytorch
    parallel: {tp: 4, dp: 8, pp: 4, ep: 32, etp: 1, zero: 3, sequence_parallel: true, split: [7, 7, 7, 6]}
    batch: {global: 64, micro: 2}
    gradient_precision: fp32
    overlap: {tp: false}
    gradients: {accumulate: true}
    measured: 11.7s
