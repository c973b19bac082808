"""One run of bench.jobs, inside its testbed. Prints each job's mean iterations, and a takeover's time."""

import itertools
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
HORIZON_S = 60  # The scenario's.
START_UP_S = 10  # Also covers the last iterations, in which the other job may have stopped.
SETTLING = 20
FIRST_JOBS_HOSTS = ["h0", "h2"]


def _within_the_horizon(iterations: list[float]) -> list[float]:
    count = sum(end <= HORIZON_S for end in itertools.accumulate(iterations))
    if len(iterations) < count + 3:
        raise RuntimeError(f"the jobs took too long to start, and played for only {sum(iterations):.0f} s")
    return iterations[:count]


def _put_the_first_job_first() -> None:
    """A fixed traffic class for its one communicator. NCCL's sockets cannot mark, so its hosts do."""
    rule = "add table ip marks; add chain ip marks out { type filter hook output priority 0; };"
    for host in FIRST_JOBS_HOSTS:
        launch.run(["ip", "netns", "exec", host, "nft", f"{rule} add rule ip marks out ip dscp set 46"])


def run(cluster: Cluster, release: str, case: str, classes: int) -> dict[str, float]:
    uses_the_plugin = not case.startswith("built-in")
    variables = launch.built_in("Socket")
    if case == "built-in with classes":
        _put_the_first_job_first()
    if uses_the_plugin:
        variables = launch.through("tcp")
        variables |= {"ECHELON_DSCP": "46,26,0"} if classes > 1 else {}
        variables |= {"ECHELON_DESCRIPTION": str(SCENARIO)} if case == "declared" else {}
        cluster.etcd()
        leader = cluster.coordinator(SCENARIO, "--classes", classes)
        for host in range(HOSTS):
            cluster.agent(host)
    jobs = cluster.play(release, SCENARIO, variables)
    ends = time.monotonic() + START_UP_S + HORIZON_S
    if uses_the_plugin:
        leader.says("planned 2 jobs")
        standby = cluster.coordinator(SCENARIO, "--classes", classes)
    time.sleep(max(0, ends - time.monotonic()))
    cluster.stop_playing()
    figures = {}
    for job in jobs.result()["jobs"]:
        iterations = _within_the_horizon(job["iteration_s"])
        figures[job["name"]] = statistics.mean(iterations)
        figures[f"settled {job['name']}"] = statistics.mean(iterations[SETTLING:])
    if uses_the_plugin:
        leader.kill()
        began = time.monotonic()
        standby.says("elected")
        figures["takeover"] = time.monotonic() - began
        print(leader.output(), file=sys.stderr)
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), in_bed=True) as bed:
        print(json.dumps(run(bed, sys.argv[1], sys.argv[2], int(sys.argv[3]))))
