"""The power controller beside an equal split, and a pipeline with its slack spent and unspent."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.gpu_accuracy import ZEUS
from bench.options import Options
from bench.results import Result, compare
from tests.testbed import launch, nccl, samples

UNEVEN = nccl.ROOT / "examples/uneven-pipeline.yaml"
SPLITS = ["[12, 7, 7, 6]", "[10, 8, 8, 6]"]  # The first is the example's.


def _power(*arguments: object) -> Any:
    return json.loads(launch.run([launch.ECHELON, "power", *arguments, "--json"]).stdout)


def _on_zeus(*arguments: object) -> Any:
    return _power(*(f"--curves={samples.FOLDER / 'measured' / file}" for file in ZEUS.values()), *arguments)


def _capping(budget: str, seeds: int) -> list[Result]:
    sides = list(
        zip(
            *(_on_zeus("--budget", budget, "--gpus", 256, "--seed", seed)["runs"] for seed in range(seeds)),
            strict=True,
        )
    )
    errors = [[100 * run["tracking_error"] for run in side] for side in sides]
    met = [[100 - 100 * run["missed"] / run["deadlines"] for run in side] for side in sides]
    times = [[run["mean_stretch"] for run in side] for side in sides]
    name = f"budget {budget}"
    return [
        compare(f"{name}: tracking", errors[0], errors[1], "equal split", "mean % error"),
        compare(f"{name}: deadlines met", met[0], met[1], "equal split", "%", higher_is_better=True),
        compare(f"{name}: a job's time", times[0], times[1], "equal split", "x full speed's"),
    ]


def _decision(runs: int) -> Result:
    steps = [
        _on_zeus("--budget", "80%", "--gpus", 10_000, "--interval", "60s", "--timing") for _ in range(runs)
    ]
    longest = statistics.median(1000 * step["longest_decision_s"] for step in steps)
    return compare("the longest step, 10,000 GPUs", [longest], [100], "the target", "ms")


def _slack(split: str, micro_batches: int, folder: Path) -> list[Result]:
    scenario = folder / "uneven.yaml"
    scenario.write_text(
        UNEVEN.read_text().replace("global: 128", f"global: {micro_batches}").replace(SPLITS[0], split)
    )
    job = _power(scenario)["jobs"][0]
    return [
        compare(
            f"slack in {split}, {micro_batches} micro-batches: {case}",
            [job[f"slowed_{key}"]],
            [job[key]],
            "full clocks",
            unit,
        )
        for case, key, unit in (("energy", "iteration_j", "J"), ("time", "iteration_s", "s"))
    ]


def run(options: Options) -> list[Result]:
    if not (samples.FOLDER / "measured").is_dir():
        raise RuntimeError(samples.ABSENT)
    runs = options.runs or 5
    with tempfile.TemporaryDirectory() as folder:
        return [
            *(result for budget in ("70%", "80%", "90%") for result in _capping(budget, runs)),
            _decision(runs),
            *(
                result
                for split in SPLITS
                for count in (32, 64, 128, 256)
                for result in _slack(split, count, Path(folder))
            ),
        ]
