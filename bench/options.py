"""The choices that all benchmarks share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    release: str
    runs: int | None  # None leaves it to the benchmark.
    transports: list[str]
    congestion: str
