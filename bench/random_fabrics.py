"""Seeded jobs on seeded fabrics, for the packet model."""

import random
from dataclasses import dataclass
from typing import Any

GIGABITS = [100, 400, 800]
JOBS = ["rings", "all-to-all", "experts", "pipeline", "incast", "two jobs", "pairs"]
TROUBLES = [
    "none",
    "none",
    "none",
    "a slow proxy",
    "a pausing proxy",
    "a slow uplink",
    "two sites",
    "one leaf",
]

Task = dict[str, Any]


@dataclass(frozen=True)
class FabricCase:
    name: str
    gigabits: int
    has_dcqcn: bool
    scenario: dict[str, Any]


class _Tasks:
    """One iteration. Sizes are given as the milliseconds that they take on a NIC."""

    def __init__(self, ranks: int, gigabits: int) -> None:
        self.all: list[Task] = []
        self.ranks = list(range(ranks))
        self._bytes_a_ms = gigabits * 1e6 / 8

    def _add(self, task: Task, after: list[str]) -> list[str]:
        self.all.append({"id": f"t{len(self.all)}", **task, "after": after})
        return [self.all[-1]["id"]]

    def compute(self, ms: float, ranks: list[int], after: list[str]) -> list[str]:
        return [name for rank in ranks for name in self._add({"compute": f"{ms:.3f}ms", "rank": rank}, after)]

    def transfer(self, kind: str, ms: float, ranks: list[int], comm: str, after: list[str]) -> list[str]:
        size = int(ms * self._bytes_a_ms / (2 if kind == "allreduce" else 1))
        return self._add({kind: size, "ranks": ranks, "comm": comm}, after)


def _iteration(kind: str, chance: random.Random, ranks: int, gigabits: int) -> list[Task]:
    tasks = _Tasks(ranks, gigabits)
    everyone, half = tasks.ranks, ranks // 2
    link_ms, parts = chance.uniform(4, 10), chance.choice([1, 2, 4])
    step_ms = link_ms / parts
    compute_ms = step_ms * chance.uniform(0.3, 1.5)
    after = tasks.compute(chance.uniform(2, 10), everyone, [])
    collective = chance.choice(["allreduce", "allgather", "reducescatter"])
    for _ in range(parts):
        if kind in ("rings", "two jobs"):
            after = tasks.compute(compute_ms, everyone, after)
            tasks.transfer(collective, step_ms, everyone, "data", after)
        elif kind == "all-to-all":
            after = tasks.transfer("alltoall", step_ms, everyone, "experts", after)
        elif kind == "experts":
            tasks.transfer(collective, 0.6 * step_ms, everyone, "data", after)
            after = tasks.transfer("alltoall", 0.4 * step_ms, everyone, "experts", after)
            after = tasks.compute(compute_ms, everyone, after)
        elif kind == "pipeline":
            tasks.transfer(collective, 0.7 * step_ms, everyone[half:], "data", after)
            sends = [
                tasks.transfer("send", 0.3 * step_ms, [half + rank, rank], f"stage{rank}", after)[0]
                for rank in range(half)
            ]
            after = tasks.compute(compute_ms, everyone[:half], sends)
        elif kind == "incast":
            tasks.transfer(collective, 0.5 * step_ms, everyone[1:], "data", after)
            after = [
                tasks.transfer("send", step_ms / half, [rank, 0], f"server{rank}", after)[0]
                for rank in everyone[half:]
            ]
        else:
            after = [
                tasks.transfer("send", step_ms, [rank, (rank + half) % ranks], f"pair{rank}", after)[0]
                for rank in everyone
            ]
    return tasks.all


def _topology(chance: random.Random, trouble: str, gigabits: int, has_dcqcn: bool) -> dict[str, Any]:
    leaves, per_leaf = chance.choice([(2, 4), (2, 4), (3, 4), (4, 4), (2, 8)])
    oversubscription = chance.choice([1, 1, 2])
    fabric: dict[str, Any] = {"congestion_control": "dcqcn" if has_dcqcn else "none"}
    topology: dict[str, Any] = {
        "generate": "leaf-spine",
        "hosts": leaves * per_leaf,
        "hosts_per_leaf": per_leaf,
        "oversubscription": oversubscription,
        "nic": {"rate": f"{gigabits}Gbps", "latency": f"{chance.choice([0.5, 1, 2])}us"},
        "switch_latency": "0.5us",
        "nccl": {"channels": chance.choice([2, 2, 4])},
        "fabric": fabric,
    }
    if trouble == "a slow proxy":
        fabric["proxy"] = {"period": f"{chance.choice([15, 30, 60])}us"}
    elif trouble == "a pausing proxy":
        fabric["proxy"] = {"pause": f"{chance.choice([100, 500])}us", "pause_every": "10ms"}
    elif trouble == "a slow uplink":
        fabric["faults"] = [{"between": ["leaf0", "spine0"], "speed": chance.choice([0.25, 0.5])}]
    elif trouble == "two sites":
        latency = f"{chance.choice([50, 250, 1000])}us"
        topology["sites"] = {"count": 2, "rate": f"{2 * gigabits}Gbps", "latency": latency}
    elif trouble == "one leaf":
        topology["hosts_per_leaf"] = topology["hosts"]
    return topology


def fabric_case(seed: int) -> FabricCase:
    chance = random.Random(seed)
    gigabits, has_dcqcn = GIGABITS[seed % 3], seed // 3 % 2 == 0
    kind, trouble = JOBS[seed % len(JOBS)], chance.choice(TROUBLES)
    topology = _topology(chance, trouble, gigabits, has_dcqcn)
    hosts = [f"h{host}" for host in chance.sample(range(topology["hosts"]), topology["hosts"])]
    placements = [hosts[::2], hosts[1::2]] if kind == "two jobs" else [hosts]
    jobs = [
        {
            "name": f"j{number}",
            "placement": placement,
            "iterations": 12,
            "tasks": _iteration(kind, chance, len(placement), gigabits),
        }
        for number, placement in enumerate(placements)
    ]
    name = f"seed {seed}: {kind}, {gigabits}G{', DCQCN' if has_dcqcn else ''}"
    return FabricCase(
        name + ("" if trouble == "none" else f", {trouble}"),
        gigabits,
        has_dcqcn,
        {"topology": topology, "hardware": {"seed": seed}, "jobs": jobs},
    )
