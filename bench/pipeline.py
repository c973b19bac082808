"""A pipeline x data-parallel job's iteration time, played through real NCCL on shaped links."""

import itertools
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.iterations import UNIT, UNTIMED_WHILE_LEARNING, mean_time
from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

SCENARIO = nccl.ROOT / "examples/testbed-pipeline.yaml"
HOSTS = 4
RATE = "200mbit"
PLUGIN = launch.through("tcp")
# An 8 MiB queue is 335 ms of the link, and the shallow one 20 ms.
NETWORKS = [(congestion, queue) for queue in ("8m", "512k") for congestion in ("cubic", "bbr")]


def run(options: Options) -> list[Result]:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "pipeline.plan"
        launch.run([launch.ECHELON, "plan", SCENARIO, "-o", plan])
        cases = {
            "built-in": launch.built_in("Socket"),
            "by default": PLUGIN,
            "planned": {**PLUGIN, "ECHELON_POLICY": "plan", "ECHELON_PLAN": str(plan)},
            "ordering off": {**PLUGIN, "ECHELON_POLICY": "fair"},
        }
        for number, (congestion, queue) in itertools.product(range(options.runs or 3), NETWORKS):
            network = f"{congestion}, a queue of {queue}"
            if not options.wants(network):
                continue
            progress(f"{network}, NCCL {options.release}: run {number + 1}")
            bed = launch.Bed(HOSTS, RATE, queue=queue)
            for case, variables in cases.items():
                untimed = UNTIMED_WHILE_LEARNING if case == "by default" else 1
                times[network][case].append(
                    mean_time(options.release, variables, SCENARIO, untimed, bed, congestion)
                )
    peers = {network: sides.pop("built-in") for network, sides in times.items()}
    results = [
        compare(f"{network}: {case}", samples, peers[network], "NCCL Socket", UNIT)
        for network, sides in times.items()
        for case, samples in sides.items()
    ]
    best = min(peers, key=lambda network: statistics.median(peers[network]))
    own = min((sides["by default"] for sides in times.values()), key=statistics.median)
    results.append(
        compare("by default, each side at its best", own, peers[best], f"NCCL Socket, {best}", UNIT)
    )
    predicted = launch.result_of([launch.ECHELON, "sim", SCENARIO, "--json"])["runs"]
    for case, simulated in zip(["ordering off", "planned"], predicted, strict=True):
        results.append(
            compare(
                f"{best}: {case}",
                times[best][case],
                [simulated["jobs"][0]["iteration_s"]],
                "the simulator",
                UNIT,
            )
        )
    return results
