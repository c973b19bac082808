# TorchBraid's multigrid in place of a pipeline, with the solver settings of its MNIST example.
topology: two-racks
jobs:
  - name: resnet
    layers: 256
    parallel: {pp: 4, dp: 2}                      # `pp` counts the layer-parallel ranks.
    batch: {global: 2}
    schedule:
      kind: multigrid
      levels: 3
      coarsening: 4
      relaxation: fcf
      fine_relaxation: f
      forward_iterations: 2
      backward_iterations: 1
      skip_first_descent: true
    compute: {forward: 64ms}                      # One rank's 64 layers, in series.
    activation: 50MB
    gradients: {size: 100MB, bucket: 25MB}
