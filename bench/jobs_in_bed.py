"""One run of bench.jobs, inside its testbed. Prints each job's mean iteration, and the time of a takeover."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.policies import file_of
from tests.testbed import launch
from tests.testbed.cluster import Cluster

SCENARIO = file_of("testbed-two-jobs")
HOSTS = 4
SETTLING_S = {"built-in": 6, "declared": 6, "learned": 20}  # A learned job soon reports again.
TIMED = 20
UNTIMED_AT_THE_END = 3  # The other job may have stopped.


def run(cluster: Cluster, release: str, case: str, classes: int) -> dict[str, float]:
    variables = launch.built_in("Socket")
    if case != "built-in":
        variables = launch.through("tcp")
        variables |= {"ECHELON_DSCP": "46,26,0"} if classes > 1 else {}
        variables |= {"ECHELON_DESCRIPTION": str(SCENARIO)} if case == "declared" else {}
        cluster.etcd()
        leader = cluster.coordinator(SCENARIO, "--classes", classes)
        for host in range(HOSTS):
            cluster.agent(host)
    jobs = cluster.play(release, SCENARIO, variables)
    if case != "built-in":
        leader.says("planned 2 jobs")
        standby = cluster.coordinator(SCENARIO, "--classes", classes)
    time.sleep(SETTLING_S[case] + TIMED)
    cluster.stop_playing()
    figures = {
        job["name"]: statistics.mean(job["iteration_s"][:-UNTIMED_AT_THE_END][-TIMED:])
        for job in jobs.result()["jobs"]
    }
    if case != "built-in":
        leader.kill()
        began = time.monotonic()
        standby.says("elected")
        figures["takeover"] = time.monotonic() - began
        print(leader.output(), file=sys.stderr)
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), in_bed=True) as bed:
        print(json.dumps(run(bed, sys.argv[1], sys.argv[2], int(sys.argv[3]))))
