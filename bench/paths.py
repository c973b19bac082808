"""What choosing paths gains where ECMP lets connections collide, under real NCCL."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.iterations import UNIT
from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl
from tests.testbed.launch import Fabric

SCENARIOS = nccl.ROOT / "bench/scenarios/paths"
REPLICAS = nccl.ROOT / "examples/testbed-ecmp.yaml"
TWO_LEAVES = Fabric(100, 2, 4, (100,) * 4)
CASES = {
    "all-reduces": (REPLICAS, TWO_LEAVES),
    "an all-to-all": (SCENARIOS / "alltoall.yaml", TWO_LEAVES),
    "rings through three leaves": (SCENARIOS / "rings.yaml", Fabric(100, 3, 3, (100,) * 3)),
    "a slow uplink": (REPLICAS, replace(TWO_LEAVES, uplinks=(100, 100, 100, 25))),
}
SOCKET = launch.built_in("Socket")
EIGHT_SOCKETS = {**SOCKET, "NCCL_NSOCKS_PERTHREAD": "8", "NCCL_SOCKET_NTHREADS": "1"}
PLUGIN = launch.through("tcp")
UNTIMED, ITERATIONS = 4, 9


def _seeds(options: Options, fabric: Fabric) -> Iterator[Fabric]:
    return (replace(fabric, seed=options.first_seed + number) for number in range(options.runs or 5))


def _play(options: Options, variables: dict[str, str], file: Path, *flags: object) -> launch.Command:
    return launch.rig(options.release, variables, "play", file, "--iterations", ITERATIONS, *flags)


def _mean(command: launch.Command) -> float:
    return float(statistics.mean(launch.result_of(command)["jobs"][0]["iteration_s"][UNTIMED:]))


def _time(options: Options, variables: dict[str, str], file: Path, fabric: Fabric) -> float:
    return _mean(fabric.around(_play(options, variables, file, "--namespaces"), options.congestion))


def _collisions(case: str, transport: str, options: Options) -> list[Result]:
    file, fabric = CASES[case]
    peers = {"NCCL Socket": SOCKET, "NCCL Socket, 8 sockets": EIGHT_SOCKETS}
    sides = {
        "ours": launch.through(transport),
        **(peers if (case, transport) == ("all-reduces", "tcp") else {}),
    }
    times = defaultdict(list)
    for seeded in _seeds(options, fabric):
        progress(f"{case} on {transport}: seed {seeded.seed}")
        times["NCCL Socket, no collisions"].append(_time(options, SOCKET, file, seeded.without_collisions()))
        for side, variables in sides.items():
            times[side].append(_time(options, variables, file, seeded))
    ours = times.pop("ours")
    return [compare(f"{case} on {transport}", ours, theirs, peer, UNIT) for peer, theirs in times.items()]


def _with_order(options: Options) -> list[Result]:
    """Each stage is under its own leaf, so activations cross the spines."""
    file = nccl.ROOT / "examples/testbed-pipeline.yaml"
    sides = {
        "neither": {"ECHELON_POLICY": "fair"},
        "order": {"ECHELON_POLICY": "static", "ECHELON_PATHS": "1"},
        "paths": {"ECHELON_POLICY": "fair", "ECHELON_PATHS": "auto"},
        "both": {"ECHELON_POLICY": "static"},
    }
    times = defaultdict(list)
    for seeded in _seeds(options, Fabric(200, 2, 2, (100,) * 4)):
        progress(f"order and paths: seed {seeded.seed}")
        for side, variables in sides.items():
            command = launch.rig(options.release, {**PLUGIN, **variables}, "play", file, "--iterations", 3)
            played = launch.result_of(seeded.around([*command, "--namespaces"], options.congestion))
            times[side].append(statistics.mean(played["jobs"][0]["iteration_s"][1:]))
    neither = times.pop("neither")
    return [
        compare(f"order and paths: {side}", ours, neither, "neither", UNIT) for side, ours in times.items()
    ]


def _beside_a_neighbour(options: Options) -> list[Result]:
    """Two of the four all-reduces are another job's, on NCCL's own transport."""
    times = defaultdict(list)
    for seeded in _seeds(options, TWO_LEAVES):
        progress(f"a neighbour: seed {seeded.seed}")
        for side, variables in [("peer", SOCKET), ("ours", PLUGIN)]:
            endless = ["play", SCENARIOS / "first-half.yaml", "--namespaces", "--iterations", 9999]
            other = launch.rig(options.release, variables, *endless)
            neighbour = _play(options, SOCKET, SCENARIOS / "second-half.yaml", "--namespaces")
            times[side].append(_mean(seeded.around(launch.beside(other, neighbour), options.congestion)))
    return [compare("a neighbour on NCCL Socket", times["ours"], times["peer"], "beside NCCL Socket", UNIT)]


def _time_lost(command: launch.Command) -> float:
    """Beyond what the links that are left would take."""
    times = launch.result_of(command)["jobs"][0]["iteration_s"]
    return float(sum(max(0, time - statistics.median(times[-3:])) for time in times))


def _lost_port(options: Options) -> list[Result]:
    flags = ["--nics", 1, "--ports", 2, "--check-all"]
    command = _play(options, launch.through("verbs"), SCENARIOS / "pair.yaml", *flags)
    busy = "[ $(cat /sys/class/net/e0/statistics/tx_bytes) -gt 3500000 ]"
    failing = launch.beside(["bash", "-c", f"until {busy}; do sleep 0.2; done; ip link set p0 down"], command)
    lost = [_time_lost(launch.in_guest(failing, 4, rate="20mbit")) for _ in range(options.runs or 5)]
    return [compare("a lost port on Soft-RoCE", lost, [2], "the aim", "s lost")]


def _dead_spine(transport: str, options: Options) -> list[Result]:
    lost = []
    for seeded in _seeds(options, TWO_LEAVES):
        progress(f"a dead spine on {transport}: seed {seeded.seed}")
        command = _play(options, launch.through(transport), REPLICAS, "--namespaces", "--check-all")
        lost.append(_time_lost(seeded.around(launch.with_a_dying_spine(command, 20), options.congestion)))
    return [compare(f"a dead spine on {transport}", lost, [2], "the aim", "s lost")]


def _on_soft_roce(options: Options) -> list[Result]:
    sides = {
        "ours": launch.through("verbs"),
        "NCCL IB": launch.built_in("IB"),
        "NCCL IB, 4 queue pairs": {**launch.built_in("IB"), "NCCL_IB_QPS_PER_CONNECTION": "4"},
    }
    times = defaultdict(list)
    for _ in range(options.runs or 5):
        for side, variables in sides.items():
            progress(f"Soft-RoCE: {side}")
            command = _play(options, variables, SCENARIOS / "pair.yaml", "--set", "NCCL_IB_HCA==rxe{}")
            times[side].append(_mean(launch.in_guest(command, rate="5mbit", links=4)))
    ours = times.pop("ours")
    return [compare("an all-reduce on Soft-RoCE", ours, theirs, peer, UNIT) for peer, theirs in times.items()]


def run(options: Options) -> list[Result]:
    parts: list[tuple[str, str, Callable[[Options], list[Result]]]]
    parts = [(case, "tcp", partial(_collisions, case, "tcp")) for case in CASES]
    parts += [
        ("all-reduces", "dpdk", partial(_collisions, "all-reduces", "dpdk")),
        ("Soft-RoCE", "verbs", _on_soft_roce),
        ("a lost port", "verbs", _lost_port),
        ("order and paths", "tcp", _with_order),
        ("a neighbour", "tcp", _beside_a_neighbour),
        *(("a dead spine", transport, partial(_dead_spine, transport)) for transport in ("tcp", "dpdk")),
    ]
    wanted = [
        part for name, transport, part in parts if transport in options.transports and options.wants(name)
    ]
    return [row for part in wanted for row in part(options)]
