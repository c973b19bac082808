"""Simulated clusters like the users' own: default Echelon beside NCCL, as it comes and tuned."""

import statistics
from pathlib import Path
from typing import Any

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

FOLDERS = [nccl.ROOT / "examples/field", nccl.ROOT / "examples/published"]
# A rail-optimised RoCE fabric has the collisions that a published run's InfiniBand does not.
ON_ROCE = ["--sweep", "topology.routing=ecmp"]
TUNED = ["--sweep", "topology.nccl.queue_pairs=4", "--paths", "1", "--classes", "4"]


def _runs(file: Path, policies: str, *flags: object) -> dict[str, Any]:
    point = launch.result_of([launch.ECHELON, "sim", file, "--json", "--policy", policies, *flags])["points"][
        0
    ]
    return {run["policy"]: run for run in point["runs"]}


def _speed(run: dict[str, Any]) -> float:
    """GPU-busy time, in the mean over draws of the hash."""
    return float(run.get("draws", run)["gpu_busy"])


def _case(file: Path) -> list[Result]:
    default = _runs(file, "fair,learned", *ON_ROCE)
    tuned = _runs(file, "fair,static", *ON_ROCE, *TUNED)
    sprayed = _runs(file, "fair", "--sweep", "topology.routing=spraying")
    ordered = _runs(file, "fair,learned", *ON_ROCE, "--paths", "1")
    ours = _speed(default["learned"])
    rows = [
        (file.stem, ours, _speed(default["fair"]), "NCCL as it comes"),
        (file.stem, ours, max(map(_speed, tuned.values())), "NCCL tuned"),
        (file.stem, ours, _speed(sprayed["fair"]), "no collisions"),
        (
            f"{file.stem}, order alone",
            _speed(ordered["learned"]),
            _speed(ordered["fair"]),
            "NCCL as it comes",
        ),
    ]
    return [compare(case, [a], [b], peer, "GPU busy", higher_is_better=True) for case, a, b, peer in rows]


def run(options: Options) -> list[Result]:
    results = []
    for file in (file for folder in FOLDERS for file in sorted(folder.glob("*.yaml"))):
        if options.wants(file.stem):
            progress(f"field: {file.stem}")
            results += _case(file)
    means = [statistics.geometric_mean(result.ratio for result in results[column::4]) for column in range(4)]
    names = ["geometric mean"] * 3 + ["geometric mean, order alone"]
    return results + [
        Result(name, mean, 1, row.peer_name, "x", mean, 0, 0)
        for name, mean, row in zip(names, means, results, strict=False)
    ]
