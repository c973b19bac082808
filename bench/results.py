"""What every benchmark reports: our figure beside a peer's, measured in the same run."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    case: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    ratio: float  # Above 1 is better.
    spread: float  # (highest - lowest) / median, over our runs.
    peer_spread: float


def _spread(samples: Sequence[float]) -> float:
    return (max(samples) - min(samples)) / (statistics.median(samples) or max(samples) or 1)


def compare(
    case: str,
    ours: Sequence[float],
    peer: Sequence[float],
    peer_name: str,
    unit: str,
    *,
    higher_is_better: bool = False,
) -> Result:
    mine, theirs = statistics.median(ours), statistics.median(peer)
    ratio = mine / theirs if higher_is_better else theirs / mine
    return Result(case, mine, theirs, peer_name, unit, ratio, _spread(ours), _spread(peer))


def table(results: Sequence[Result]) -> str:
    rows = [["case", "ours", "spread", "peer", "spread", "unit", "peer's name", "ratio"]]
    rows += [
        [
            r.case,
            f"{r.ours:.4g}",
            f"{r.spread:.1%}",
            f"{r.peer:.4g}",
            f"{r.peer_spread:.1%}",
            r.unit,
            r.peer_name,
            f"{r.ratio:.3f}",
        ]
        for r in results
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return "\n".join(
        [*lines, "", "Medians. Spread is (highest - lowest) / median. A ratio above 1 is in our favour."]
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
