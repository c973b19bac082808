"""The three jobs that mCCS measured on one RoCE fabric (SIGCOMM 2024), predicted and as measured."""

import csv
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.results import Result
from tests.testbed import launch, samples

# Each job's compute, its all-reduce, its iterations and its GPUs.
JOBS = {
    "vgg": ("160ms", 574_668_960, 101, ["a0/gpu0", "a0/gpu1", "a1/gpu0", "a1/gpu1"]),
    "gpt_1": ("6ms", 83_886_080, 1501, ["b0/gpu0", "b1/gpu0"]),
    "gpt_2": ("6ms", 83_886_080, 3001, ["b0/gpu1", "b1/gpu1"]),
}
POLICIES = {"fair": "pinned paths", "qosv1": "a reserved spine", "ecmp-fair": "ECMP"}
DRAWS = 40
# The packet model runs this part of each job.
SHARE_IN_PACKETS = 1 / 25


def scenario(policy: str, share: float) -> dict[str, Any]:
    def link(one: str, other: str, gbps: int) -> dict[str, Any]:
        return {"between": [one, other], "rate": f"{gbps}Gbps", "efficiency": "95%", "latency": "1us"}

    links, switches = [], ["spine0", "spine1"]
    for rack in (0, 1):
        # A reserved spine is a network of its own. A GPT job's limit of 50 Gbit/s is a NIC of its own.
        leaves = [f"leaf{rack}", f"reserved{rack}" if policy == "qosv1" else f"leaf{rack}"]
        switches += sorted(set(leaves))
        links += [
            link(f"a{rack}", leaves[1], 100),
            *(link(f"b{rack}/nic{nic}", leaves[0], 50) for nic in (0, 1)),
        ]
        links += [link(leaf, f"spine{spine}", 50) for spine, leaf in enumerate(leaves)]
    hosts = [
        {"name": f"{kind}{rack}", "gpus": 2, "nics": nics}
        for kind, nics in (("a", 1), ("b", 2))
        for rack in (0, 1)
    ]
    jobs = []
    for name, (compute, size, iterations, gpus) in JOBS.items():
        ranks = list(range(len(gpus)))
        tasks = [{"id": f"c{rank}", "compute": compute, "rank": rank} for rank in ranks]
        tasks.append(
            {"id": "reduce", "allreduce": size, "ranks": ranks, "after": [task["id"] for task in tasks]}
        )
        jobs.append(
            {"name": name, "iterations": round(share * iterations), "placement": gpus, "tasks": tasks}
        )
    # Two channels that are pinned to a spine each load the spines as spraying does.
    routing = "ecmp" if policy == "ecmp-fair" else "spraying"
    return {
        "topology": {"hosts": hosts, "switches": switches, "links": links, "routing": routing},
        "jobs": jobs,
    }


def predicted(policy: str, network: str, folder: Path) -> dict[str, float]:
    """Each job's seconds, in the mean over draws of the hash."""
    share = SHARE_IN_PACKETS if network == "packet" else 1
    file = folder / f"{policy}.yaml"
    file.write_text(json.dumps(scenario(policy, share)))
    command = [launch.ECHELON, "sim", file, "--policy", "fair", "--network", network, "--json"]
    seeds = range(DRAWS if policy == "ecmp-fair" else 1)
    runs = [launch.result_of([*command, "--seed", seed])["runs"][0] for seed in seeds]
    return {
        name: statistics.mean(run["jobs"][index]["finish_s"] for run in runs) / share
        for index, name in enumerate(JOBS)
    }


def measured() -> dict[tuple[str, str], float]:
    times = defaultdict(list)
    with (samples.FOLDER / "mccs/jct.csv").open() as file:
        for policy, job, milliseconds in csv.reader(file):
            times[policy, job].append(int(milliseconds) / 1000)
    return {key: statistics.mean(values) for key, values in times.items()}


def _beside_the_measured(network: str, folder: Path) -> list[Result]:
    ours, theirs = {policy: predicted(policy, network, folder) for policy in POLICIES}, measured()
    pairs = [
        (f"mCCS in {network}s, {words}: {job}", ours[policy][job], theirs[policy, job], "s")
        for policy, words in POLICIES.items()
        for job in JOBS
    ]
    pairs += [
        (
            f"mCCS in {network}s, no collisions: {job}",
            ours["ecmp-fair"][job] / ours["fair"][job],
            theirs["ecmp-fair", job] / theirs["fair", job],
            "x ECMP",
        )
        for job in JOBS
    ]
    return [Result(case, a, b, "measured", unit, min(a / b, b / a), 0, 0) for case, a, b, unit in pairs]


def measure(folder: Path) -> list[Result]:
    return _beside_the_measured("flow", folder) + _beside_the_measured("packet", folder)
