"""How soon and how well a coordinator plans a new job, beside the offline search."""

import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.options import Options
from bench.policies import FOLDER
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl
from tests.testbed.cluster import Cluster

CLASSES = 4
OFFLINE = "the offline search"
WORTH_PLANNING = 1.03
TARGET_S = 5


def _arrivals(cluster_name: str, jobs: int, seed: int, arrivals: int, offline_effort: int) -> Any:
    topology = FOLDER / f"clusters/{cluster_name}.yaml"
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        cluster.etcd()
        cluster.coordinator(topology, "--classes", CLASSES).says("elected")
        flags = [cluster.url, topology, CLASSES, jobs, seed, arrivals, offline_effort]
        return launch.result_of([nccl.BUILD / "bin/arriving-jobs", *flags])


def _gain(case: str, figures: list[dict[str, float]]) -> Result:
    ours, peer = (
        [100 * (statistics.geometric_mean(one[key] for one in figures) - 1)]
        for key in ("jittered", "offline_jittered")
    )
    return compare(case, ours, peer, OFFLINE, "% gain", higher_is_better=True)


def _wait(figures: list[dict[str, float]]) -> Result:
    longest = max(one["wait_s"] for one in figures)
    return compare("the longest wait for a new job's plan", [longest], [TARGET_S], "the target", "s")


def run_mixes(options: Options) -> list[Result]:
    """A few jobs crowd a small cluster, and the last of them arrives."""
    mixes = {}
    for seed in range(options.first_seed, options.first_seed + (options.runs or 16)):
        progress(f"mix {seed}")
        for arrival in _arrivals("small", 3 + seed % 4, seed, 1, 1)["arrivals"]:
            mixes[seed] = arrival
    worthy = {seed: mix for seed, mix in mixes.items() if mix["offline_jittered"] >= WORTH_PLANNING}
    rows = [_gain(f"mix {seed}, of {mix['jobs']} jobs", [mix]) for seed, mix in worthy.items()]
    rows += [_gain(f"those {len(worthy)} mixes", list(worthy.values()))] if worthy else []
    return [*rows, _gain(f"all {len(mixes)} mixes", list(mixes.values())), _wait(list(mixes.values()))]


def run_large(options: Options) -> list[Result]:
    progress("filling the cluster, and then planning each arrival offline")
    figures = _arrivals("large", 200, options.first_seed, max(options.runs or 8, 2), 6)
    whole = figures["cluster"]
    return [
        _gain("the jobs within two steps of a new one", figures["arrivals"]),
        _gain(f"all {whole['jobs']} jobs that share links", [whole]),
        _wait(figures["arrivals"]),
    ]


def _gain_of_small_jobs(jobs: int, seed: int) -> float:
    draw = random.Random(seed)
    hosts = [f"h{host}" for host in draw.sample(range(4 * jobs), 4 * jobs)]
    fabric = f"hosts: {4 * jobs}, nic: 100Gbps, hosts_per_leaf: 8, oversubscription: 4"
    lines = [f"topology: {{generate: leaf-spine, {fabric}}}", "jobs:"]
    for job in range(jobs):
        lines.append(
            f"  - {{name: j{job}, placement: [{', '.join(hosts[4 * job : 4 * job + 4])}], "
            f"parallel: {{dp: 4}}, batch: {{global: 4}}, compute: {{forward: {draw.randint(60, 160)}ms}}, "
            f"gradients: {{size: {draw.randint(800, 2000)}MB, bucket: 250MB}}}}"
        )
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as scenario:
        print(*lines, sep="\n", file=scenario, flush=True)
        flags = ["--classes", CLASSES, "--paths", 1, "--json"]
        return float(
            launch.result_of([launch.ECHELON, "sim", scenario.name, "--no-advice", *flags])["runs"][1]["gain"]
        )


def run_many_jobs(options: Options) -> list[Result]:
    """With one path, so that the gain is the order's."""
    seeds = range(options.first_seed, options.first_seed + (options.runs or 3))
    many, few = ([100 * (_gain_of_small_jobs(jobs, seed) - 1) for seed in seeds] for jobs in (100, 10))
    return [compare("a hundred small jobs", many, few, "ten", "% gain", higher_is_better=True)]
