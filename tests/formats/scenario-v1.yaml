version: 1
topology: topology-v1.yaml
horizon: 60s
hardware: {jitter: 0%, seed: 3, overlap_slowdown: 5%, power_limit: 350W, inlet: [20C, 30C]}
jobs:
  - name: described
    model: {from: model-v1.yaml, seq: 512}
    parallel: {pp: 2, dp: 2, ep: 2, zero: 1, split: [3, 1]}
    batch: {global: 8, micro: 2}
    schedule: {kind: 1f1b}
    recompute: selective
    gradients: {bucket: 25MB}
    iterations: 2
    deadline: 10s
    stragglers: [{rank: 1, slowdown: 10%}]
    inlets: [{rank: 2, inlet: 40C}]
  - name: explicit
    placement: [c/gpu0, c/gpu1]
    start: 10ms
    iterations: 3
    tasks:
      - {id: f, compute: 100ms, rank: 0}
      - {id: x, send: 4MB, ranks: [0, 1], comm: pp, flow: one, after: [f]}
      - {id: g, allreduce: 25MB, ranks: [0, 1], comm: dp, after: [x]}
  - {name: traced, trace: recording-v1, placement: [c/gpu2, c/gpu3], iterations: 1}
