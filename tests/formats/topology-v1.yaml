version: 1
host: {gpu: gpu-v1.yaml, gpus: 2, nics: 1, nvlink: {rate: 300GB/s, latency: 1us, efficiency: 80%}}
hosts: [a, b, {name: c, gpus: 4}]
switches: [leaf]
links:
  - {between: [a, leaf], rate: 100Gbps, latency: 1us}
  - {between: [b, leaf], rate: 100Gbps, efficiency: 95%}
  - {between: [c, leaf], rate: 50Gbps}
