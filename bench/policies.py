"""What the plan search gains on the reference scenarios, beside fair sharing and the best known orders."""

import csv
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

FOLDER = nccl.ROOT / "bench/scenarios"
IDEAL = ["--enforce", "ideal"]
SLOWED = ["--overlap-slowdown", "10%"]
SETTINGS = {
    "ideal": IDEAL,
    "plugin, 4 classes": ["--classes", "4"],
    "plugin, 1 class": ["--classes", "1"],
    "ideal, overlap slows 10%": [*IDEAL, *SLOWED],
    "plugin, 4 classes, overlap slows 10%": ["--classes", "4", *SLOWED],
}
RIVALS = ["fifo", "static", "coflow", "sincronia", "crux", "echelon-paper"]
FAIR = "fair sharing"


def expected() -> dict[str, dict[str, float]]:
    """The reference model's `gpu_busy`, by scenario and column."""
    with (FOLDER / "expected.csv").open() as file:
        return {
            row.pop("scenario"): {key: float(text) for key, text in row.items()}
            for row in csv.DictReader(file)
        }


def file_of(scenario: str) -> Path:
    own = FOLDER / f"{scenario}.yaml"
    return own if own.exists() else nccl.ROOT / "examples" / own.name


def _simulate(scenario: str, policies: list[str], *flags: object) -> dict[str, Any]:
    command = [
        launch.ECHELON,
        "sim",
        file_of(scenario),
        "--json",
        "--timing",
        "--no-advice",
        "--policy",
        ",".join(policies),
    ]
    return {run["policy"]: run for run in launch.result_of([*command, *flags])["runs"]}


def _gain(case: str, ours: float, peer: float, peer_name: str, unit: str) -> Result:
    return compare(case, [ours], [peer], peer_name, unit, higher_is_better=True)


def _kept(case: str, gain: float, whole: float) -> Result:
    return _gain(f"geometric mean, gain kept: {case}", 100 * (gain - 1), 100 * (whole - 1), "ideal", "% gain")


def _summary(runs: list[dict[str, Any]], rivals: list[dict[str, Any]]) -> list[Result]:
    """`runs` has echelon's run in each setting, for each main scenario."""
    mean = {setting: geometric_mean(run[setting]["gain"] for run in runs) for setting in SETTINGS}
    results = [_gain(f"geometric mean: {setting}", gain, 1, FAIR, "x fair") for setting, gain in mean.items()]
    for setting in list(SETTINGS)[:3]:
        jittered = geometric_mean(run[setting]["trials"]["gain"] for run in runs)
        results.append(_kept(f"{setting}, jittered", jittered, mean["ideal"]))
    results.append(_kept("plugin, 4 classes", mean["plugin, 4 classes"], mean["ideal"]))
    for policy in RIVALS:
        theirs = geometric_mean(run[policy]["gain"] for run in rivals)
        slowest = min(run[policy]["slowest_job"] for run in rivals)
        name = f"{policy}, slowest job {slowest:.2f}x"
        results.append(_gain("geometric mean: ideal", mean["ideal"], theirs, name, "x fair"))
    return results


def run(options: Options) -> list[Result]:
    results = []
    main_runs = []
    rivals = []
    for scenario, reference in expected().items():
        progress(f"policies: {scenario}")
        own = {}
        for setting, flags in SETTINGS.items():
            runs = _simulate(scenario, ["fair", "echelon"], "--trials", options.runs or 8, *flags)
            own[setting] = ours = runs["echelon"]
            case = f"{scenario}: {setting}"
            results.append(_gain(case, ours["gpu_busy"], runs["fair"]["gpu_busy"], FAIR, "GPU busy"))
            if "overlap" not in setting:
                trials = ours["trials"]
                results.append(
                    _gain(f"{case}, jittered", trials["gpu_busy"], trials["fair_gpu_busy"], FAIR, "GPU busy")
                )
        slowest = min(run["slowest_job"] for run in own.values())
        planning = max(run["planning_s"] for run in own.values())
        results += [
            _gain(
                f"{scenario}: ideal",
                own["ideal"]["gpu_busy"],
                reference["best_known"],
                "best known",
                "GPU busy",
            ),
            _gain(f"{scenario}: slowest job", slowest, 1, FAIR, "x fair"),
            compare(f"{scenario}: longest planning", [planning], [10], "the limit", "s"),
        ]
        if not scenario.startswith("testbed"):
            main_runs.append(own)
            rivals.append(_simulate(scenario, RIVALS, *IDEAL))
    return results + _summary(main_runs, rivals)
