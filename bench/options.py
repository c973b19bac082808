"""The choices that all benchmarks share."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    release: str
    runs: int | None  # None leaves it to the benchmark.
    transports: list[str]
    congestion: str
    only: str = ""
    first_seed: int = 0

    def wants(self, case: str) -> bool:
        return re.search(self.only, case) is not None
