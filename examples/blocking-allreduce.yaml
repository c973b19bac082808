# Two hosts whose all-reduces block computation, as in tensor parallelism, while they exchange a snapshot that
# nothing waits for. Roles put the sends first, which is the wrong way round; deadlines do not.
topology: {generate: leaf-spine, hosts: 2, nic: 200Mbps}
jobs:
  - name: sharded
    tasks:
      - {id: snapshot0, send: 6MB, ranks: [0, 1], comm: snapshots0}
      - {id: snapshot1, send: 6MB, ranks: [1, 0], comm: snapshots1}
      - {id: layer0.0, compute: 80ms, rank: 0}
      - {id: layer0.1, compute: 80ms, rank: 1}
      - {id: sum0, allreduce: 2MB, ranks: [0, 1], comm: tp, after: [layer0.0, layer0.1]}
      - {id: layer1.0, compute: 80ms, rank: 0, after: [sum0]}
      - {id: layer1.1, compute: 80ms, rank: 1, after: [sum0]}
      - {id: sum1, allreduce: 2MB, ranks: [0, 1], comm: tp, after: [layer1.0, layer1.1]}
      - {id: layer2.0, compute: 80ms, rank: 0, after: [sum1]}
      - {id: layer2.1, compute: 80ms, rank: 1, after: [sum1]}
      - {id: sum2, allreduce: 2MB, ranks: [0, 1], comm: tp, after: [layer2.0, layer2.1]}
      - {id: layer3.0, compute: 80ms, rank: 0, after: [sum2]}
      - {id: layer3.1, compute: 80ms, rank: 1, after: [sum2]}
      - {id: sum3, allreduce: 2MB, ranks: [0, 1], comm: tp, after: [layer3.0, layer3.1]}
      - {id: layer4.0, compute: 80ms, rank: 0, after: [sum3]}
      - {id: layer4.1, compute: 80ms, rank: 1, after: [sum3]}
      - {id: sum4, allreduce: 2MB, ranks: [0, 1], comm: tp, after: [layer4.0, layer4.1]}
