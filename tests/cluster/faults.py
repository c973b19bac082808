"""Breaks one thing after another while two jobs run and check their data. It runs inside a tcp-bed."""

import base64
import signal
import sys
from pathlib import Path

from bench.policies import file_of
from tests.testbed import launch
from tests.testbed.cluster import Cluster

SCENARIO = file_of("testbed-two-jobs")
FOLLOWS = "following the cluster's plan"
LETS_GO = "Scheduling locally"
RANKS = 4
PLUGIN = launch.PLUGIN | {"NCCL_NET": "Echelon", "ECHELON_TRANSPORT": "tcp", "ECHELON_DSCP": "46,26,0"}
NEIGHBOUR = """
topology: testbed
jobs:
  - name: neighbour
    placement: [h0, h2]
    tasks: [{id: s, send: 1MB, ranks: [0, 1]}, {id: c, compute: 20ms, rank: 0, after: s}]
"""


def main(cluster, release):
    def coordinator():
        return cluster.coordinator(SCENARIO, "--classes", 3, "--effort", 0.05)

    etcd = cluster.etcd()
    leader = coordinator()
    leader.says("elected")
    standby = coordinator()
    agents = [cluster.agent(host) for host in range(RANKS)]
    jobs = cluster.play(
        release, SCENARIO, PLUGIN | {"ECHELON_DESCRIPTION": SCENARIO}, "--scale", 0.2, "--check-all"
    )

    def step(name):
        print(name, flush=True)
        for process in (jobs, leader, standby, *agents):
            process.skip_output()

    jobs.says(FOLLOWS, RANKS)

    step("a neighbour on job a's NICs is frozen, and then killed")
    (cluster.folder / "neighbour.yaml").write_text(NEIGHBOUR)
    neighbour = cluster.play(release, cluster.folder / "neighbour.yaml", PLUGIN)
    leader.says(r"job \d+/neighbour has 2 ranks")
    neighbour.signal(signal.SIGSTOP)
    leader.says(r"job \d+/neighbour has left")
    neighbour.kill()

    step("the coordinator is frozen, and its successor is killed")
    leader.signal(signal.SIGSTOP)
    standby.says("elected")
    leader.signal(signal.SIGCONT)
    leader.says("standing by")
    standby.kill()
    leader.says("elected")

    step("a plan is corrupted in etcd")
    keys = cluster.call("kv/range", {"key": b"/echelon/v1/plans/", "range_end": b"/echelon/v1/plans0"})["kvs"]
    key, plan = next((base64.b64decode(kv["key"]), base64.b64decode(kv["value"])) for kv in keys)
    cluster.call("kv/put", {"key": key, "value": plan.replace(b'"weight":1', b'"weight":0')})
    agents[0].says("its plan is refused: it is corrupt")
    jobs.says(LETS_GO, 2)
    jobs.skip_output()
    cluster.call("kv/put", {"key": key, "value": plan})
    jobs.says(FOLLOWS, 2)

    step("one agent is killed and one frozen, and a host is cut off from etcd")
    agents[0].kill()
    agents[1].signal(signal.SIGSTOP)
    launch.run(["ip", "link", "set", "m2", "down"])
    jobs.says("it is stale", 2)
    agents[2].says("its plan is refused: it is stale")
    jobs.says(LETS_GO, RANKS)
    jobs.skip_output()
    agents[0] = cluster.agent(0)
    agents[1].signal(signal.SIGCONT)
    launch.run(["ip", "link", "set", "m2", "up"])
    jobs.says(FOLLOWS, RANKS)

    step("etcd is frozen, and then killed; meanwhile a host is cut off from its peer for a while")
    etcd.signal(signal.SIGSTOP)
    launch.run(["ip", "link", "set", "p3", "down"])
    leader.says("the election cannot be reached")
    launch.run(["ip", "link", "set", "p3", "up"])
    jobs.says(LETS_GO, RANKS)
    etcd.kill()
    jobs.skip_output()
    cluster.etcd()
    jobs.says(FOLLOWS, RANKS)

    cluster.stop_playing()
    assert [job["name"] for job in jobs.result()["jobs"] if len(job["iteration_s"]) > 10] == ["a", "b"]
    assert jobs.output().count("gated_chunks=0") == jobs.output().count("gated_chunks=") > 0


if __name__ == "__main__":
    with Cluster(Path(sys.argv[2]), in_bed=True) as bed:
        main(bed, sys.argv[1])
