"""Seeded jobs under real NCCL, on hosts with two GPUs, with a fault planted in each or with none."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.testbed import launch

FAULTS = ["late_rank", "slow_link", "stuck"]
HOSTS, GPUS, MBIT = 4, 2, 400
ITERATIONS = 8
LAYOUTS: list[dict[str, Any]] = [
    {"parallel": {"dp": 8}, "batch": {"global": 8}, "compute": {"forward": "100ms"}},
    {"parallel": {"pp": 2, "dp": 4}, "batch": {"global": 12}, "compute": {"forward": "40ms"}},
    {"parallel": {"tp": 2, "pp": 2, "dp": 2}, "batch": {"global": 6}, "compute": {"forward": "40ms"}},
    {"parallel": {"pp": 4, "dp": 2}, "batch": {"global": 8}, "compute": {"forward": "25ms"}},
]


@dataclass(frozen=True)
class Planted:
    name: str
    kind: str  # Empty for a healthy job.
    ranks: set[int]  # The first finding must name one of these.
    command: launch.Command

    def is_found_in(self, findings: list[dict[str, Any]]) -> bool:
        if not self.kind or not findings:
            return not self.kind and not findings
        named = set(findings[0]["ranks"])
        # A slow path has two ends, and a late or absent rank must be named alone.
        is_named = bool(named & self.ranks) if self.kind == "slow_link" else named == self.ranks
        return bool(findings[0]["kind"] == self.kind and is_named)


def planted(seed: int, kind: str, release: str, folder: Path) -> Planted:
    """The command leaves its recordings in `folder`/recording."""
    chance = random.Random(seed)
    hosts = chance.sample(range(HOSTS), HOSTS)
    job = {"name": "job", "layers": 8, "activation": "500KB", "gradients": {"size": "3MB", "bucket": "1MB"}}
    job = (
        job
        | LAYOUTS[seed % len(LAYOUTS)]
        | {"placement": [f"h{host}/gpu{gpu}" for host in hosts for gpu in range(GPUS)]}
    )
    layout = LAYOUTS[seed % len(LAYOUTS)]["parallel"]
    name = f"seed {seed}: " + " x ".join(f"{way} {size}" for way, size in layout.items())
    stages = layout.get("pp", 1)
    if stages > 1 and chance.random() < 0.6:
        heavy = chance.randrange(stages)
        layers = [(8 + 2 * (stage == heavy) * stages) // stages for stage in range(stages)]
        job |= {"layers": sum(layers), "parallel": layout | {"split": layers}}
        name += ", uneven"
    rank = chance.randrange(HOSTS * GPUS)
    ranks, flags, slow_rate = {rank}, [], ""
    if kind == "late_rank":
        job["stragglers"] = [{"rank": rank, "slowdown": f"{chance.randint(30, 80)}%"}]
    elif kind == "slow_link":
        slow_rate = f"{MBIT // chance.randint(4, 8)}mbit"
        ranks = {hosts.index(HOSTS - 1) * GPUS + gpu for gpu in range(GPUS)}
    elif kind == "stuck":
        flags = ["--omit", f"{rank},{chance.randint(3, 5)},0"]
    host = {"gpus": GPUS, "nics": 1, "nvlink": "100Gbps"}
    topology = {"generate": "leaf-spine", "hosts": HOSTS, "nic": f"{MBIT}Mbps", "host": host}
    (folder / "job.yaml").write_text(json.dumps({"topology": topology, "jobs": [job]}))
    variables = launch.through("tcp") | {"ECHELON_RECORD": str(folder / "recording")}
    play = ["play", folder / "job.yaml", "--iterations", ITERATIONS, "--namespaces", *flags]
    bed = launch.Bed(HOSTS, f"{MBIT}mbit", slow_rate=slow_rate)
    return Planted(name, kind, ranks, bed.around(launch.rig(release, variables, *play)))
