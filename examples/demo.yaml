# What `./dev demo` plays: two pipeline stages by two replicas, with ZeRO-2. Every backward pass
# reduce-scatters its gradients on the link that the next activation needs.
topology: testbed
jobs:
  - name: demo
    parallel: {pp: 2, dp: 2, zero: 2}
    batch: {global: 12, micro: 1}               # Six micro-batches a replica.
    schedule: 1f1b
    compute: {forward: 40ms, backward: 80ms}    # One micro-batch on one stage.
    activation: 1.5MB
    gradients: {size: 3MB, bucket: 1.5MB}       # One stage's.
