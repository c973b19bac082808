"""Seeded jobs and networks that nothing was tuned for."""

import json
import random
from dataclasses import dataclass, field

from tests.testbed.launch import Bed

COLLECTIVES = ["allreduce", "allgather", "reducescatter", "alltoall"]
TROUBLES = ["none", "far peers", "a slow host", "1% loss", "a neighbour", "no period", "sizes that vary"]


@dataclass(frozen=True)
class PlayedCase:
    name: str
    scenario: str
    bed: Bed
    flags: list[str] = field(default_factory=list)


def _tasks(chance: random.Random, hosts: int, megabits: int) -> list[dict[str, object]]:
    """Chains of computation and transfers that run side by side, each on a communicator of its own."""
    tasks: list[dict[str, object]] = []
    for chain in range(chance.randint(2, 3)):
        ranks = [0, *chance.sample(range(1, hosts), chance.randint(1, hosts - 1))]
        kind = chance.choice(["send", "send", *COLLECTIVES])
        steps = chance.choice([1, 2, 4, 6])
        link_s, compute_s = chance.uniform(0.02, 0.15), chance.choice([0, 0.05, 0.15])
        size = int(link_s * megabits * 1e6 / 8 / steps) // 48 * 48
        after: list[str] = []
        for step in range(steps):
            name = f"t{chain}.{step}"
            if compute_s:
                compute = f"{1000 * compute_s / steps:.1f}ms"
                tasks.append({"id": f"c{name}", "compute": compute, "rank": ranks[0], "after": after})
                after = [f"c{name}"]
            members = chance.sample(ranks[:2], 2) if kind == "send" else ranks
            tasks.append({"id": name, kind: size, "ranks": members, "comm": f"c{chain}", "after": after})
            after = [name] if chance.random() < 0.7 else after
    return [
        *tasks,
        {"id": "loss", "allreduce": 4, "ranks": list(range(hosts)), "comm": "all", "after": after},
    ]


def played_case(seed: int) -> PlayedCase:
    chance = random.Random(seed)
    trouble = TROUBLES[seed % len(TROUBLES)]
    hosts = 2 if trouble == "a neighbour" else chance.randint(3, 4)
    megabits = chance.choice([100, 200])
    bed = Bed(
        hosts,
        f"{megabits}mbit",
        queue=chance.choice(["512k", "8m"]),
        loss_percent=1 if trouble == "1% loss" else 0,
        delay_ms=chance.choice([2, 10]) if trouble == "far peers" else 0,
        slow_rate=f"{megabits // 4}mbit" if trouble == "a slow host" else "",
        mtu=9000 if trouble == "far peers" else 1500,
    )
    jobs = [
        {
            "name": name,
            "placement": [f"h{host}" for host in range(hosts)],
            "tasks": _tasks(chance, hosts, megabits),
        }
        for name in (["a", "b"] if trouble == "a neighbour" else ["a"])
    ]
    flags = {"no period": ["--skip", "0.2"], "sizes that vary": ["--vary-sizes"]}.get(trouble, [])
    topology = {"generate": "leaf-spine", "hosts": hosts, "nic": f"{megabits}Mbps"}
    scenario = json.dumps({"topology": topology, "jobs": jobs})
    return PlayedCase(f"seed {seed}, {trouble}", scenario, bed, [*flags, "--seed", str(seed)])


def simulated_scenario(seed: int) -> str:
    """One to four described jobs, which share NICs and oversubscribed links."""
    chance = random.Random(seed)
    hosts = chance.choice([8, 16])
    jobs = []
    for number in range(chance.randint(1, 4)):
        stages, replicas = chance.choice([(1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (4, 2)])
        forward_ms = chance.randint(10, 60)
        gradients = int(12.5e6 * forward_ms * chance.uniform(0.5, 4))
        jobs.append(
            {
                "name": f"j{number}",
                "placement": [f"h{host}" for host in chance.sample(range(hosts), stages * replicas)],
                "start": f"{chance.choice([0, 50, 200])}ms",
                "parallel": {"pp": stages, "dp": replicas, "zero": chance.choice([0, 1, 2, 3])},
                "layers": 4,
                "batch": {"global": replicas * chance.choice([1, 2, 4])},
                "schedule": chance.choice(["1f1b", "gpipe", "zero-bubble"]),
                "compute": {"forward": f"{forward_ms}ms"},
                "activation": int(12.5e6 * forward_ms * chance.uniform(0.1, 1)),
                "gradients": {"size": gradients, "bucket": gradients // chance.choice([1, 2, 4]) + 1},
            }
        )
    topology = {
        "generate": "leaf-spine",
        "hosts": hosts,
        "nic": "100Gbps",
        "hosts_per_leaf": chance.choice([2, 4]),
        "oversubscription": chance.choice([1, 2, 4]),
        "spines": 1,
    }
    return json.dumps({"topology": topology, "jobs": jobs})
