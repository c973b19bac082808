"""Whether merely switching the plugin on slows a job: under real NCCL, and in the simulator."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.options import Options
from bench.random_jobs import PlayedCase, played_case, simulated_scenario
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl
from tests.testbed.launch import Bed

SCENARIOS = nccl.ROOT / "bench/scenarios/harm"
BEDS = {
    "two-sites": Bed(4, "200mbit", delay_ms=25, mtu=9000, queue="4m"),
    "neighbour": Bed(2, "200mbit"),
    "slow-peer": Bed(3, "400mbit", slow_rate="20mbit"),
    "irregular": Bed(3, "400mbit", slow_rate="20mbit"),
    "background-send": Bed(2, "200mbit"),
}
SCALES_ON_SOFT_ROCE = {"background-send": 0.1, "neighbour": 0.1}
RANDOM_JOBS = 20
SIMULATED_SCENARIOS = 400
EARLY, LATER = 30, 12  # Iterations.

Command = Callable[[dict[str, str]], launch.Command]


def _compare(case: str, command: Command, transport: str, options: Options) -> list[Result]:
    network = "IB" if transport == "verbs" else "Socket"
    means: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    # How TCP divides a link between two jobs differs from run to run, also with no plugin.
    for _ in range(options.runs or (3 if "neighbour" in case else 1)):
        for side, variables in [("peer", launch.built_in(network)), ("ours", launch.through(transport))]:
            jobs = launch.result_of(command(variables))["jobs"]
            for job in jobs:
                name, times = case + (f", job {job['name']}" if len(jobs) > 1 else ""), job["iteration_s"]
                means[name, f"first {EARLY}"][side].append(statistics.mean(times[:EARLY]))
                means[name, "later"][side].append(statistics.mean(times[EARLY:]))
    rows = [
        compare(f"{name}: {when}", sides["ours"], sides["peer"], f"NCCL {network}", "s an iteration")
        for (name, when), sides in means.items()
    ]
    for row in rows:
        progress(f"{row.case}: {row.ratio:.3f}")
    return rows


def _play(variables: dict[str, str], file: Path, options: Options, *flags: object) -> launch.Command:
    common = ["--iterations", EARLY + LATER, "--timeout", 1500, "--set", "NCCL_HOSTID=h{}"]
    return launch.rig(options.release, variables, "play", file, *common, *flags)


def _on_tcp(case: PlayedCase, folder: Path, options: Options) -> list[Result]:
    file = folder / "scenario.yaml"
    file.write_text(case.scenario)

    def command(variables: dict[str, str]) -> launch.Command:
        return case.bed.around(
            _play(variables, file, options, "--namespaces", *case.flags), options.congestion
        )

    return _compare(case.name, command, "tcp", options)


def _on_soft_roce(name: str, options: Options) -> list[Result]:
    def command(variables: dict[str, str]) -> launch.Command:
        flags = ["--scale", SCALES_ON_SOFT_ROCE[name], "--set", "NCCL_IB_HCA==rxe{}"]
        return launch.in_guest(_play(variables, SCENARIOS / f"{name}.yaml", options, *flags), rate="20mbit")

    return _compare(f"{name} on Soft-RoCE", command, "verbs", options)


def run(options: Options) -> list[Result]:
    cases = [PlayedCase(name, (SCENARIOS / f"{name}.yaml").read_text(), bed) for name, bed in BEDS.items()]
    cases += [played_case(options.first_seed + number) for number in range(RANDOM_JOBS)]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            if "tcp" in options.transports and options.wants(case.name):
                results += _on_tcp(case, Path(folder), options)
    for name in SCALES_ON_SOFT_ROCE:
        if "verbs" in options.transports and options.wants(name):
            results += _on_soft_roce(name, options)
    return results


def slowest_job(file: Path, classes: int) -> float:
    """Its speed with no plan, over its speed with no plugin."""
    command = [launch.ECHELON, "sim", file, "--classes", classes, "--policy", "fair,learned", "--json"]
    fair, learned = launch.result_of(command)["runs"]
    return float(
        min(a["iteration_s"] / b["iteration_s"] for a, b in zip(fair["jobs"], learned["jobs"], strict=True))
    )


def run_simulated(options: Options) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        seeds = range(options.first_seed, options.first_seed + SIMULATED_SCENARIOS)
        files = [Path(folder) / f"seed {seed}.yaml" for seed in seeds]
        for seed, file in zip(seeds, files, strict=True):
            file.write_text(simulated_scenario(seed))
        files.append(SCENARIOS / "classes-between-jobs.yaml")
        rows = []
        for classes in (1, 4):
            speeds = list(pool.map(partial(slowest_job, classes=classes), files))
            least, file = min(zip(speeds, files, strict=True))
            slowed = sum(speed < 0.98 for speed in speeds)
            case = f"--classes {classes}: the slowest job, in {file.stem}; {slowed} are under 0.98"
            rows.append(compare(case, [least], [1], "fair sharing", "x fair", higher_is_better=True))
        return rows
