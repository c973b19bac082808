# Llama 3 405B on 16,384 H100s, from "The Llama 3 Herd of Models" (2024), sections 3.3.1 and 3.3.2 and table 4.
# The step time follows from its 400 TFLOP/s a GPU.
topology:
  generate: fat-tree
  host: {gpu: h100, gpus: 8, nics: 8, nvlink: {rate: 450GB/s, efficiency: 80%, latency: 0.7us}}
  nic: {rate: 400Gbps, efficiency: 96%, latency: 2us}
  switch_latency: 0.5us
  hosts_per_leaf: 2              # A rack has 16 GPUs,
  leaves_per_pod: 192            # and a pod 3,072.
  core_oversubscription: "7:1"
  nccl: {queue_pairs: 8}         # 16 connections between two GPUs.
jobs:
  - name: llama
    model: llama3-405b
    framework: pytorch
    parallel:
      tp: 8
      pp: 16
      dp: 128
      zero: 1                    # FSDP that keeps its parameters after the forward pass.
      sequence_parallel: true
      order: tp-cp-pp-dp
      split: [7, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 7]
    batch: {global: 2048}
    schedule: {kind: interleaved, chunks: 8}
    gradient_precision: fp32
    overlap: {tp: false, parameters: true}
    measured: 6.2s
