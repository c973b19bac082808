"""Iteration times and power against published measurements, on models that the fit did not see.

`python3 -m bench.gpu_accuracy` refits the shipped calibrations to all of them.
"""

import csv
import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench import published_runs
from bench.published_runs import Row, Run
from bench.results import Result, progress
from tests.testbed import launch, nccl, samples

FOLDS = 3
ZEUS = {"v100": "zeus_summary_power_v100.csv", "a40": "zeus_summary_power_a40.csv"}
Errors = defaultdict[str, list[float]]


def _calibrate(*arguments: object) -> Any:
    return json.loads(launch.run([launch.ECHELON, "calibrate", *arguments, "--afresh", "--json"]).stdout)


def _add_errors(errors: Errors, checked: Any) -> None:
    for row in checked["rows"]:
        errors[row["name"].split(":")[0]].append(100 * abs(row["predicted_s"] / row["measured_s"] - 1))


def _results(ours: Errors, peer: Errors, peer_name: str) -> list[Result]:
    means = {case: (statistics.mean(ours[case]), statistics.mean(peer[case])) for case in ours}
    return [Result(case, a, b, peer_name, "mean % error", b / a, 0, 0) for case, (a, b) in means.items()]


def _fold_of(runs: list[Run]) -> dict[float, int]:
    return {size: index % FOLDS for index, size in enumerate(sorted({run.size for run in runs}))}


def _iterations(folder: Path) -> list[Result]:
    ours: Errors = defaultdict(list)
    peer: Errors = defaultdict(list)
    for name, runs in published_runs.by_calibration().items():
        progress(f"fitting {name}")
        folds = _fold_of(runs)
        for fold in set(folds.values()):
            seen = published_runs.write(
                [run for run in runs if folds[run.size] != fold], folder / f"{name}-{fold}-seen"
            )
            unseen = published_runs.write(
                [run for run in runs if folds[run.size] == fold], folder / f"{name}-{fold}"
            )
            _calibrate(*seen, "-o", folder / "fit.yaml")
            _add_errors(ours, _calibrate(*unseen, "--check", "--calibration", folder / "fit.yaml"))
            _add_errors(peer, _calibrate(*unseen, "--check"))
    return _results(ours, peer, "uncalibrated")


def _write_rows(rows: list[Row], file: Path) -> Path:
    with file.open("w") as output:
        writer = csv.DictWriter(output, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


def _limits(gpu: str, folder: Path) -> list[Result]:
    rows = published_runs.rows_of(ZEUS[gpu])
    ours: Errors = defaultdict(list)
    peer: Errors = defaultdict(list)
    for network in sorted({row["network"] for row in rows}):
        seen = _write_rows([row for row in rows if row["network"] != network], folder / "seen.csv")
        unseen = _write_rows([row for row in rows if row["network"] == network], folder / "unseen.csv")
        _calibrate(seen, "--gpu", gpu, "-o", folder / "fit.yaml")
        for errors in (ours, peer):
            flags = ["--calibration", folder / "fit.yaml"] if errors is ours else []
            for row in _calibrate(unseen, "--gpu", gpu, "--check", *flags)["rows"]:
                for what, unit in (("time", "s"), ("power", "w")):
                    error = row[f"predicted_{unit}"] / row[f"measured_{unit}"] - 1
                    errors[f"Zeus {gpu.upper()}: {what}"].append(100 * abs(error))
    return _results(ours, peer, "uncalibrated")


def measure(folder: Path) -> list[Result]:
    return [*_iterations(folder), *(result for gpu in ZEUS for result in _limits(gpu, folder))]


def _refit_shipped(folder: Path) -> None:
    shipped = nccl.ROOT / "gpus/calibrations"
    for name, runs in published_runs.by_calibration().items():
        _calibrate(*published_runs.write(runs, folder / name), "-o", shipped / f"{name}.yaml")
    for gpu, file in ZEUS.items():
        _calibrate(samples.FOLDER / "measured" / file, "--gpu", gpu, "-o", shipped / f"{gpu}-curve.yaml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _refit_shipped(Path(scratch))
