"""How soon and how well a coordinator plans a new job in a full cluster, beside the offline planner."""

import statistics
import tempfile
from pathlib import Path

from bench.options import Options
from bench.policies import FOLDER
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl
from tests.testbed.cluster import Cluster

TOPOLOGY = FOLDER / "clusters/large.yaml"
CLASSES = 4
OFFLINE = "the offline planner"


def run(options: Options) -> list[Result]:
    progress("filling the cluster, and then planning each arrival offline")
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        cluster.etcd()
        cluster.coordinator(TOPOLOGY, "--classes", CLASSES).says("elected")
        command = [nccl.BUILD / "bin/arriving-jobs", cluster.url, TOPOLOGY, CLASSES, options.runs or 8]
        figures = launch.result_of(command)
    arrivals, whole = figures["arrivals"], figures["cluster"]
    ours, peer = ([100 * (whole[key] - 1)] for key in ("jittered", "offline_jittered"))

    def column(key: str) -> list[float]:
        return [arrival[key] for arrival in arrivals]

    def mean_gain(key: str) -> list[float]:
        return [100 * (statistics.geometric_mean(column(key)) - 1)]

    return [
        compare("a new job's plan", column("wait_s"), column("offline_s"), OFFLINE, "s"),
        compare("the slowest of those", [max(column("wait_s"))], [max(column("offline_s"))], OFFLINE, "s"),
        *(
            compare(
                case, mean_gain(key), mean_gain(f"offline_{key}"), OFFLINE, "% gain", higher_is_better=True
            )
            for case, key in [("with 5% jitter", "jittered"), ("in the run that the peer fitted", "plain")]
        ),
        compare(
            f"all {whole['jobs']} jobs that share links", ours, peer, OFFLINE, "% gain", higher_is_better=True
        ),
    ]
