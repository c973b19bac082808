"""Collectives' simulated times against nccl-tests logs, on sizes that the calibration did not see."""

import json
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench import gpu_accuracy, shared_fabric
from bench.options import Options
from bench.results import Result
from tests.testbed import launch, nccl, samples

LARGE = 64 << 20
# Both clusters as their data sheets give them, so that no fitted figure leaks in.
DATA_SHEET = """generate: fat-tree
host: {gpus: 8, nics: 8, nvlink: {rate: 300GB/s, latency: 0.8us}}
nic: {rate: 200Gbps, latency: 2us}
switch_latency: 0.3us
hosts_per_leaf: 2
leaves_per_pod: 20
routing: destination
nccl: {launch: 8us}
"""
CLUSTERS = {"azure_a100_ib": "Azure", "a100_single_node": "one A100 host"}
SWEPT = ["allreduce", "allgather", "reducescatter", "alltoall"]
ROW = re.compile(r"(\d+)\s+\d+\s+float")
Errors = list[tuple[float, float]]  # Calibrated, and from the data sheet.


def _echelon(*arguments: object) -> Any:
    return json.loads(launch.run([launch.ECHELON, *arguments, "--json"]).stdout)


def _is_left_out(size: int, fold: int) -> bool:
    return size.bit_length() % 2 == fold


def _fitted(logs: Path, sheet: Path, fold: int) -> Path:
    kept = sheet.parent / f"{logs.name}-{fold}"
    kept.mkdir()
    for log in logs.iterdir():
        lines = log.read_text().splitlines()
        seen = [line for line in lines if not ((row := ROW.search(line)) and _is_left_out(int(row[1]), fold))]
        (kept / log.name).write_text("\n".join(seen))
    _echelon("calibrate", kept, "--topology", sheet, "-o", kept.with_suffix(".yaml"))
    return kept.with_suffix(".yaml")


def _error(topology: Path, log: Any, row: Any) -> float:
    sweep = ["--ranks", log["ranks"], "-b", row["bytes"], "-e", row["bytes"]]
    time_us = _echelon("bench", log["collective"], "--simulate", topology, *sweep)["rows"][0]["time_us"]
    return float(100 * abs(1e-6 * time_us / row["logged_s"] - 1))


def _result(case: str, errors: Errors) -> Result:
    ours, peer = (statistics.mean(side) for side in zip(*errors, strict=True))
    return Result(case, ours, peer, "uncalibrated", "mean % error", peer / ours, 0, 0)


def _cluster(logs: Path, name: str, sheet: Path) -> list[Result]:
    folds = [_fitted(logs, sheet, fold) for fold in (0, 1)]
    results = []
    allreduce: list[Errors] = []
    for log in sorted(
        _echelon("calibrate", logs, "--topology", sheet)["logs"], key=lambda log: int(log["ranks"])
    ):
        if log["collective"] not in SWEPT or log["ranks"] == 1:
            continue
        errors = [
            (_error(fitted, log, row), _error(sheet, log, row))
            for fold, fitted in enumerate(folds)
            for row in log["rows"]
            if row["bytes"] >= LARGE and _is_left_out(row["bytes"], fold)
        ]
        results.append(_result(f"{name}: {log['collective']}, {log['ranks']} GPUs", errors))
        allreduce += [errors] if log["collective"] == "allreduce" else []
    if len(allreduce) > 1:
        results.append(_result(f"{name}: allreduce, all runs", [pair for run in allreduce for pair in run]))
    return results


def _h100_cluster() -> list[Result]:
    """The fit sees every size here, as there are only ten of each."""
    logs = sorted((samples.FOLDER / "nccl_tests_h100").glob("*.log"))
    results = []
    for log in _echelon("calibrate", *logs, "--topology", "dgx-h100")["logs"]:
        rows = [row for row in log["rows"] if row["bytes"] > 1.99 * LARGE]
        errors = [
            (
                100 * abs(row["fitted_s"] / row["logged_s"] - 1),
                100 * abs(row["before_s"] / row["logged_s"] - 1),
            )
            for row in rows
        ]
        results.append(_result(f"H100: {log['collective']}, {log['ranks']} GPUs", errors))
    return results


def _published() -> list[Result]:
    results = []
    for file in sorted((nccl.ROOT / "examples/published").glob("*.yaml")):
        ours = _echelon("sim", file, "--policy", "fair")["runs"][0]["jobs"][0]["iteration_s"]
        theirs = float(re.findall(r"measured: ([\d.]+)s", file.read_text())[0])
        results.append(
            Result(file.stem, ours, theirs, "published", "s", min(ours / theirs, theirs / ours), 0, 0)
        )
    return results


def run(_: Options) -> list[Result]:
    if not (samples.FOLDER / "nccl_tests").is_dir():
        raise RuntimeError(samples.ABSENT)
    with tempfile.TemporaryDirectory() as folder:
        sheet = Path(folder) / "sheet.yaml"
        sheet.write_text(DATA_SHEET)
        return [
            result
            for logs, name in CLUSTERS.items()
            for result in _cluster(samples.FOLDER / "nccl_tests" / logs, name, sheet)
        ] + [
            *_h100_cluster(),
            *shared_fabric.measure(Path(folder)),
            *_published(),
            *gpu_accuracy.measure(Path(folder)),
        ]
