# The first stage has the most layers, so the others wait for it. `echelon power` slows them instead.
topology: dgx-a100
jobs:
  - name: gpt
    model: gpt3-6.7b
    parallel: {pp: 4, split: [12, 7, 7, 6]}
    batch: {global: 128, micro: 1}
