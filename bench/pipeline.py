"""A pipeline x data-parallel job's iteration time, played through real NCCL on shaped links."""

import statistics
import tempfile
from pathlib import Path

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

SCENARIO = nccl.ROOT / "examples/testbed-pipeline.yaml"
HOSTS = 4
RATE = "200mbit"
ITERATIONS_PER_RUN = 3


def _measure(variables: dict[str, str], options: Options) -> float:
    command = launch.rig(
        options.release, variables, "play", SCENARIO, "--iterations", ITERATIONS_PER_RUN, "--namespaces"
    )
    played = launch.result_of(launch.on_tcp_bed(command, HOSTS, RATE, options.congestion))
    return float(statistics.mean(played["jobs"][0]["iteration_s"]))


def run(options: Options) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "pipeline.plan"
        launch.run([launch.ECHELON, "plan", SCENARIO, "--classes", 1, "-o", plan])
        plugin = {**launch.PLUGIN, "NCCL_NET": "Echelon", "ECHELON_TRANSPORT": "tcp"}
        ours = {
            "planned": {**plugin, "ECHELON_PLAN": str(plan)},
            "roles, no plan": {**plugin, "ECHELON_POLICY": "static"},
            "ordering off": {**plugin, "ECHELON_POLICY": "fair"},
        }
        times: dict[str, list[float]] = {case: [] for case in ours}
        peer = []
        for number in range(options.runs or 5):
            progress(f"pipeline, NCCL {options.release}: run {number + 1}")
            peer.append(_measure(launch.built_in("Socket"), options))
            for case, variables in ours.items():
                times[case].append(_measure(variables, options))
    results = [
        compare(case, samples, peer, "NCCL Socket", "s an iteration") for case, samples in times.items()
    ]
    predicted = launch.result_of([launch.ECHELON, "sim", SCENARIO, "--classes", 1, "--json"])["runs"]
    for case, simulated in zip(["ordering off", "planned"], predicted, strict=True):
        results.append(
            compare(
                case, times[case], [simulated["jobs"][0]["iteration_s"]], "the simulator", "s an iteration"
            )
        )
    return results
