"""What the plugin gains with no plan where several GPUs share each NIC, and what connections cost."""

import re
import statistics
import tempfile
from pathlib import Path

from bench.iterations import UNIT, UNTIMED_WHILE_LEARNING
from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

SCENARIOS = sorted((nccl.ROOT / "bench/scenarios/hosts").glob("*.yaml"))
BED = launch.Bed(4, "200mbit")
TIMED = 8
PEERS = 1023


def _play(options: Options, variables: dict[str, str], scenario: Path, untimed: int) -> float:
    flags = ["--iterations", untimed + TIMED, "--namespaces"]
    command = launch.rig(options.release, variables, "play", scenario, *flags)
    played = launch.result_of(BED.around(command, options.congestion))
    return float(statistics.mean(played["jobs"][0]["iteration_s"][untimed:]))


def _gain(scenario: Path, options: Options) -> list[Result]:
    ours, theirs, agreeing = [], [], []
    for _ in range(options.runs or 3):
        theirs.append(_play(options, launch.built_in("Socket"), scenario, 1))
        with tempfile.TemporaryDirectory() as folder:
            logging = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": f"{folder}/%p"}
            ours.append(_play(options, launch.through("tcp") | logging, scenario, UNTIMED_WHILE_LEARNING))
            logs = [file.read_text() for file in Path(folder).iterdir()]
        decisions = [["nothing", *re.findall("going on with (.*)", log)][-1] for log in logs]
        progress(f"{scenario.stem}: the ranks go on with {', '.join(decisions)}")
        agreeing.append(decisions.count(statistics.mode(decisions)))
    simulated = launch.result_of([launch.ECHELON, "sim", scenario, "--policy", "fair,learned", "--json"])
    fair, learned = (run["jobs"][0]["iteration_s"] for run in simulated["runs"])
    gains = [100 * (peer / own - 1) for peer, own in zip(theirs, ours, strict=True)]
    predicted = [100 * (fair / learned - 1)]
    return [
        compare(scenario.stem, ours, theirs, "NCCL Socket", UNIT),
        compare(f"{scenario.stem}: gain", gains, predicted, "the simulator", "%", higher_is_better=True),
        compare(
            f"{scenario.stem}: one decision", agreeing, [len(logs)], "all", "ranks", higher_is_better=True
        ),
    ]


def run(options: Options) -> list[Result]:
    return [row for file in SCENARIOS if options.wants(file.stem) for row in _gain(file, options)]


def _footprint(variables: dict[str, str], on_rdma: bool, options: Options) -> dict[str, int]:
    # NCCL gives a peer two channels. A guest has memory for one, and none for a process for each peer.
    flags = (
        ["--iterations", PEERS, "--ranks", 1]
        if on_rdma
        else ["--iterations", 2 * PEERS, "--ranks", PEERS + 1]
    )
    flags += ["--sizes", 65536, "--timeout", 1500]
    command = launch.rig(options.release, variables | {"ECHELON_GPUDIRECT": "off"}, "footprint", *flags)
    held = launch.result_of(launch.in_guest(command) if on_rdma else command)
    return {name: held["after"][name] - held["before"][name] for name in held["after"]}


def run_footprint(options: Options) -> list[Result]:
    rows = []
    for transport, network in [("tcp", "Socket"), ("verbs", "IB")]:
        if transport not in options.transports:
            continue
        ours = _footprint(launch.through(transport), network == "IB", options)
        theirs = _footprint(launch.built_in(network), network == "IB", options)
        rows += [
            compare(f"{PEERS} peers on {transport}", [ours[name]], [theirs[name]], f"NCCL {network}", name)
            for name in ("queue_pairs", "descriptors", "resident_kib", "pinned_kib")
            if ours[name] > 0
        ]
    return rows
