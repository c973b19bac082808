"""Breaks one thing after another while two jobs run and check their data. It runs inside a tcp-bed."""

import os
import re
import signal
import sys
from pathlib import Path

from bench.policies import file_of
from tests.testbed import launch
from tests.testbed.cluster import Cluster, wait_until

SCENARIO = file_of("testbed-two-jobs")
FOLLOWS = "following the cluster's plan"
# The coordinator may compare its plan with none, or withdraw it, at any time on a busy machine.
HEARS = f"{FOLLOWS}|the cluster gives"
LETS_GO = "the cluster's plan.* is (withdrawn|refused)"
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
    jobs = cluster.play(release, SCENARIO, PLUGIN | {"ECHELON_DESCRIPTION": SCENARIO}, "--check-all")

    def step(name):
        print(name, flush=True)
        for process in (leader, standby, *agents):
            process.skip_output()

    def ranks_that_last_said(pattern):
        """Counting lines would let one rank's earlier news pass for another's."""
        latest = dict(re.findall(r":(\d+):\d+ .*NET/Echelon: (.*the cluster.*)", jobs.output()))
        return sum(bool(re.search(pattern, line)) for line in latest.values())

    def ranks_say(pattern, ranks=RANKS):
        wait_until(lambda: ranks_that_last_said(pattern) >= ranks, lambda: pattern + jobs.output()[-3000:])

    ranks_say(FOLLOWS)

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
    leader.skip_output()
    standby.kill()
    leader.says("elected")
    leader.says(r"job \d+/a: an order")

    step("a plan is corrupted in etcd")
    key = f"plans/{os.geteuid()}/a/h0/"
    plan = cluster.get(key)

    def is_refused():  # The coordinator may write the key again.
        cluster.put(key, plan[:-1] + bytes([plan[-1] ^ 1]))
        return "its plan is refused: it is corrupt" in agents[0].output() and ranks_that_last_said(LETS_GO)

    wait_until(is_refused, agents[0].output)
    cluster.put(key, plan)
    ranks_say(HEARS)

    step("one agent is killed and one frozen, and a host is cut off from etcd")
    agents[0].kill()
    agents[1].signal(signal.SIGSTOP)
    launch.run(["ip", "link", "set", "m2", "down"])
    ranks_say("it is stale", 2)
    agents[2].says("its plan is refused: it is stale")
    ranks_say(LETS_GO)
    agents[0] = cluster.agent(0)
    agents[1].signal(signal.SIGCONT)
    launch.run(["ip", "link", "set", "m2", "up"])
    ranks_say(HEARS)

    step("etcd is frozen, and then killed; meanwhile a host is cut off from its peer for a while")
    etcd.signal(signal.SIGSTOP)
    launch.run(["ip", "link", "set", "p3", "down"])
    leader.says("the election cannot be reached")
    launch.run(["ip", "link", "set", "p3", "up"])
    ranks_say(LETS_GO)
    etcd.kill()
    cluster.etcd()
    ranks_say(HEARS)

    cluster.stop_playing()
    assert [job["name"] for job in jobs.result()["jobs"] if len(job["iteration_s"]) > 10] == ["a", "b"]
    assert jobs.output().count("gated_chunks=0") == jobs.output().count("gated_chunks=") > 0


if __name__ == "__main__":
    with Cluster(Path(sys.argv[2]), in_bed=True) as bed:
        main(bed, sys.argv[1])
