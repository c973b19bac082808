"""What the plugin gains with no plan, and how well a recording predicts it, under real NCCL."""

import tempfile
from pathlib import Path

from bench.iterations import UNIT, UNTIMED_WHILE_LEARNING, mean_time
from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

HOSTS = {"testbed-pipeline": 4, "blocking-allreduce": 2}
RATE = "200mbit"
PLUGIN = launch.through("tcp")


def _scenario(name: str, folder: Path, options: Options) -> list[Result]:
    scenario = nccl.ROOT / f"examples/{name}.yaml"
    launch.run([launch.ECHELON, "plan", scenario, "--classes", 1, "-o", folder / "plan"])
    bed = launch.Bed(HOSTS[name], RATE)
    times: dict[str, list[float]] = {}
    predicted: dict[str, list[float]] = {}
    for number in range(options.runs or 3):
        progress(f"{name}, NCCL {options.release}: run {number + 1}")
        recording = folder / f"{name}{number}"
        cases = {
            "built-in": launch.built_in("Socket"),
            "ordering off": {**PLUGIN, "ECHELON_POLICY": "fair", "ECHELON_RECORD": str(recording)},
            "static": {**PLUGIN, "ECHELON_POLICY": "static"},
            "learned": PLUGIN,
            "planned": {**PLUGIN, "ECHELON_POLICY": "plan", "ECHELON_PLAN": str(folder / "plan")},
        }
        for case, variables in cases.items():
            untimed = UNTIMED_WHILE_LEARNING if case == "learned" else 0
            times.setdefault(case, []).append(
                mean_time(options.release, variables, scenario, untimed, bed, options.congestion)
            )
        replayed = launch.result_of(
            [
                launch.ECHELON,
                "replay",
                recording,
                "--classes",
                1,
                "--policy",
                "fair,learned,echelon",
                "--json",
            ]
        )
        for case, run in zip(["ordering off", "learned", "planned"], replayed["runs"], strict=True):
            predicted.setdefault(case, []).append(run["jobs"][0]["iteration_s"])

    peer = times.pop("built-in")
    results = [compare(f"{name}: {case}", own, peer, "NCCL Socket", UNIT) for case, own in times.items()]
    learned, planned = (
        [100 * (base / own - 1) for base, own in zip(peer, times[case], strict=True)]
        for case in ("learned", "planned")
    )
    results.append(
        compare(f"{name}: learned gain", learned, planned, "the plan's", "% gain", higher_is_better=True)
    )
    return results + [
        compare(f"{name}: {case}, measured", times[case], own, "replay of the recording", UNIT)
        for case, own in predicted.items()
    ]


def run(options: Options) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        return [result for name in HOSTS for result in _scenario(name, Path(folder), options)]
