"""What a lone all-reduce costs on each transport, beside NCCL's own or the link's rate."""

import statistics
from collections.abc import Callable

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch

KIB, MIB = 1 << 10, 1 << 20
TCP_SIZES = [8 << shift for shift in range(0, 26, 2)] + [256 * MIB]
VERBS_SIZES = [8 << shift for shift in range(0, 21, 4)]
DPDK_SIZE = 64 * MIB
LINK_MBIT = 1000

Times = list[list[float]]  # By run, then by size.


def _label(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def _sweep(options: Options, variables: dict[str, str], sizes: list[int], seconds: float) -> launch.Command:
    listed = ",".join(map(str, sizes))
    return launch.rig(options.release, variables, "sweep", "--sizes", listed, "--seconds", seconds)


def _interleaved(
    name: str, built_in: str, runs: int, measure: Callable[[dict[str, str]], list[float]]
) -> tuple[Times, Times]:
    sides = [launch.through(name), launch.built_in(built_in)]
    times: tuple[Times, Times] = ([], [])
    for number in range(runs):
        progress(f"all-reduces on {name}: run {number + 1}")
        for side in (0, 1) if number % 2 == 0 else (1, 0):
            times[side].append(measure(sides[side]))
    return times


def _rows(name: str, peer_name: str, sizes: list[int], ours: Times, peer: Times) -> list[Result]:
    def column(runs: Times, index: int) -> list[float]:
        return [1e6 * run[index] for run in runs]

    def means(runs: Times) -> list[float]:
        return [1e6 * statistics.geometric_mean(run) for run in runs]

    rows = [
        compare(f"{name}: {_label(size)}", column(ours, index), column(peer, index), peer_name, "us")
        for index, size in enumerate(sizes)
    ]
    return [*rows, compare(f"{name}: geometric mean", means(ours), means(peer), peer_name, "us")]


def _tcp(options: Options) -> list[Result]:
    def measure(variables: dict[str, str]) -> list[float]:
        command = [*_sweep(options, variables, TCP_SIZES, 0.15), "--namespaces"]
        return list(launch.result_of(launch.Bed(2).around(command, options.congestion))["time_s"])

    return _rows("tcp", "NCCL Socket", TCP_SIZES, *_interleaved("tcp", "Socket", options.runs or 7, measure))


def _verbs(options: Options) -> list[Result]:
    def measure(variables: dict[str, str]) -> list[float]:
        command = [*_sweep(options, variables, VERBS_SIZES, 1.5), "--set", "NCCL_IB_HCA==rxe{}"]
        return list(launch.result_of(launch.in_guest(command))["time_s"])

    return _rows("verbs", "NCCL IB", VERBS_SIZES, *_interleaved("verbs", "IB", options.runs or 5, measure))


def _dpdk(options: Options) -> list[Result]:
    def megabits(variables: dict[str, str], mtu: int, loss: int) -> float:
        command = [*_sweep(options, variables, [DPDK_SIZE], 2), "--namespaces"]
        bed = launch.Bed(2, f"{LINK_MBIT}mbit", mtu=mtu, loss_percent=loss).around(
            command, options.congestion
        )
        return (
            8e-6 * DPDK_SIZE / float(launch.result_of(bed)["time_s"][0])
        )  # Each of two ranks sends the buffer once.

    rows = []
    for mtu, loss in [(9000, 0), (9000, 1), (1500, 0), (1500, 1)]:
        case = f"dpdk: MTU {mtu}, {loss}% loss"
        progress(case)
        sides = (launch.through("dpdk"), launch.built_in("Socket"))
        runs = [[megabits(side, mtu, loss) for side in sides] for _ in range(options.runs or 3)]
        ours, sockets = zip(*runs, strict=True)
        for peer, name in [([LINK_MBIT], "the link"), (list(sockets), "NCCL Socket")]:
            rows.append(compare(case, ours, peer, name, "Mbit/s", higher_is_better=True))
    return rows


def run(options: Options) -> list[Result]:
    parts = {"tcp": _tcp, "verbs": _verbs, "dpdk": _dpdk}
    return [row for name, part in parts.items() if name in options.transports for row in part(options)]
