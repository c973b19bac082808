"""How long a send takes when it meets a saturating all-reduce, and what the link still carries."""

import statistics
from dataclasses import dataclass
from typing import Any

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch

SENDS_PER_RUN = 10
BY_ROLES = {"ECHELON_POLICY": "static"}  # Sends at random moments give the learner nothing to try.
MINIMAL = "minimal11"  # The plugin in tests/vendor.


@dataclass(frozen=True)
class Case:
    transport: str
    built_in: str
    rate: str
    send_bytes: int
    allreduce_bytes: int


CASES = [
    Case("tcp", "Socket", "200mbit", 4_000_000, 32_000_000),
    Case("verbs", "IB", "50mbit", 1_000_000, 8_000_000),
    Case("dpdk", "Socket", "200mbit", 4_000_000, 32_000_000),
    Case("plugin", MINIMAL, "200mbit", 4_000_000, 32_000_000),
]


def _sides(case: Case) -> tuple[dict[str, str], dict[str, str]]:
    if case.built_in != MINIMAL:
        return launch.through(case.transport) | BY_ROLES, launch.built_in(case.built_in)
    own = {"MINIMAL_INTERFACE": "eth0"}
    return launch.through(f"plugin:{MINIMAL}") | BY_ROLES | own, {
        "NCCL_NET_PLUGIN": MINIMAL,
        "NCCL_NET": "Minimal",
    } | own


def _measure(case: Case, variables: dict[str, str], seed: int, options: Options) -> Any:
    sizes = f"{case.send_bytes},{case.allreduce_bytes}"
    command = launch.rig(
        options.release,
        variables,
        "overtake",
        "--sizes",
        sizes,
        "--iterations",
        SENDS_PER_RUN,
        "--seed",
        seed,
    )
    if case.transport != "verbs":
        return launch.result_of(
            launch.Bed(2, case.rate).around([*command, "--namespaces"], options.congestion)
        )
    return launch.result_of(launch.in_guest([*command, "--set", "NCCL_IB_HCA==rxe{}"], rate=case.rate))


def _compare(case: Case, ours: list[Any], peer: list[Any]) -> list[Result]:
    def milliseconds(runs: list[Any], key: str) -> list[float]:
        return [1000 * statistics.median(run[key]) for run in runs]

    def slowdown(runs: list[Any], pick: Any) -> list[float]:
        return [pick(run["contended_s"]) / statistics.median(run["alone_s"]) for run in runs]

    def carried(runs: list[Any]) -> list[float]:
        return [run["link_bits_per_second"] / 1e6 for run in runs]

    name = "that plugin alone" if case.built_in == MINIMAL else f"NCCL {case.built_in}"
    label = case.transport
    return [
        compare(
            f"{label}: send alone", milliseconds(ours, "alone_s"), milliseconds(peer, "alone_s"), name, "ms"
        ),
        compare(
            f"{label}: send contended",
            milliseconds(ours, "contended_s"),
            milliseconds(peer, "contended_s"),
            name,
            "ms",
        ),
        compare(
            f"{label}: slowdown",
            slowdown(ours, statistics.median),
            slowdown(peer, statistics.median),
            name,
            "x alone",
        ),
        compare(
            f"{label}: worst slowdown in a run", slowdown(ours, max), slowdown(peer, max), name, "x alone"
        ),
        compare(
            f"{label}: link throughput", carried(ours), carried(peer), name, "Mbit/s", higher_is_better=True
        ),
    ]


def run(options: Options) -> list[Result]:
    results = []
    for case in CASES:
        if case.transport not in options.transports:
            continue
        ours, peer = [], []
        for seed in range(options.runs or 3):
            progress(f"overtake on {case.transport}, NCCL {options.release}: run {seed + 1}")
            ours.append(_measure(case, _sides(case)[0], seed, options))
            peer.append(_measure(case, _sides(case)[1], seed, options))
        results += _compare(case, ours, peer)
    return results
