"""The packet model's own speed, and its predictions beside uet-htsim's and real NCCL's."""

import json
import os
import random
import re
import statistics
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import harm, paths
from bench.options import Options
from bench.process import timed
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

HOSTS, PER_LEAF, GIGABITS = 32, 4, 100  # The shape of uet-htsim's two tiers.
PAYLOAD, HEADER = 4000, 64  # uet-htsim's.
TOPOLOGY = {
    "generate": "leaf-spine",
    "hosts": HOSTS,
    "hosts_per_leaf": PER_LEAF,
    "nic": {"rate": f"{GIGABITS}Gbps", "latency": "1us", "efficiency": PAYLOAD / (PAYLOAD + HEADER)},
    "nccl": {"channels": 1},
    # uet-htsim pauses a link at 15 packets, and each link may have an eighth of our buffer.
    "fabric": {"congestion_control": "none", "mtu": PAYLOAD, "buffer": "1MB"},
}


@dataclass(frozen=True)
class Pattern:
    tasks: list[dict[str, Any]]
    connections: list[str]
    triggers: int = 0


def _sends(pairs: list[tuple[int, int]], size: int) -> Pattern:
    return Pattern(
        [{"id": f"s{one}", "send": size, "ranks": [one, other], "comm": f"c{one}"} for one, other in pairs],
        [f"{one}->{other} id {one + 1} start 0 size {size}" for one, other in pairs],
    )


def _permutation(seed: int) -> Pattern:
    order = random.Random(seed).sample(range(HOSTS), HOSTS)
    return _sends(list(zip(order, order[1:] + order[:1], strict=True)), 8_000_000)


def _ring() -> Pattern:
    """Each share goes twice round the ring, and each of its steps starts the next."""
    share, steps = 1_000_000, 2 * (HOSTS - 1)
    connections = []
    for number in range(HOSTS * steps):
        first, step = divmod(number, steps)
        start = f"trigger {number}" if step > 0 else "start 0"
        then = f" send_done_trigger {number + 1}" if step + 1 < steps else ""
        ends = f"{(first + step) % HOSTS}->{(first + step + 1) % HOSTS}"
        connections.append(f"{ends} id {number + 1} {start} size {share}{then}")
    task = {"id": "ring", "allreduce": HOSTS * share, "ranks": list(range(HOSTS))}
    return Pattern([task], connections, HOSTS * steps)


def _ours(pattern: Pattern, seed: int) -> tuple[float, float]:
    """The milliseconds that it predicts, and the seconds that that takes."""
    job = {"name": "j", "tasks": pattern.tasks}
    Path("ours.yaml").write_text(json.dumps({"topology": TOPOLOGY, "jobs": [job]}))
    flags = ["--network", "packet", "--policy", "fair", "--json", "--seed", seed]
    done = timed([launch.ECHELON, "sim", "ours.yaml", *flags])
    return 1e3 * json.loads(done.output or "")["runs"][0]["end_s"], done.seconds


def _theirs(program: str, pattern: Pattern, seed: int) -> tuple[float, float]:
    head = [f"Nodes {HOSTS}", f"Connections {len(pattern.connections)}", f"Triggers {pattern.triggers}"]
    triggers = [f"trigger id {number + 1} oneshot" for number in range(pattern.triggers)]
    Path("theirs.cm").write_text("\n".join([*head, *pattern.connections, *triggers, ""]))

    flags = ["-nodes", HOSTS, "-linkspeed", 1000 * GIGABITS, "-strat", "ecmp_host", "-paths", 1, "-q", 1000]
    done = timed([program, "-tm", "theirs.cm", "-tiers", 2, *flags, "-end", 100_000, "-seed", seed])
    ends = [float(end) for end in re.findall(r"finished at (\S+)", done.output or "")]
    if len(ends) < len(pattern.connections):
        raise RuntimeError(f"uet-htsim finished {len(ends)} of {len(pattern.connections)} flows")
    return max(ends) / 1e3, done.seconds


def _beside_htsim(program: str, options: Options) -> list[Result]:
    seeds = range(options.first_seed, options.first_seed + (options.runs or 20))
    cases = {
        "an incast": [
            (_sends([(host, 0) for host in range(1, HOSTS)], 4_000_000), seed) for seed in seeds[:3]
        ],
        "a permutation": [(_permutation(seed), seed) for seed in seeds],
        "a ring all-reduce": [(_ring(), seed) for seed in seeds[:3]],
    }
    results = []
    for name, runs in cases.items():
        progress(name)
        ours, our_time = zip(*(_ours(pattern, seed) for pattern, seed in runs), strict=True)
        theirs, their_time = zip(*(_theirs(program, pattern, seed) for pattern, seed in runs), strict=True)
        # The two hash differently, so only the means can agree.
        results.append(compare(name, [statistics.mean(ours)], [statistics.mean(theirs)], "uet-htsim", "ms"))
        results.append(compare(f"{name}: run time", our_time, their_time, "uet-htsim", "s"))
    return results


def _growth() -> list[Result]:
    results = []
    for gigabits in (100, 400):
        nic = {"rate": f"{gigabits}Gbps", "latency": "1us"}
        Path("64.yaml").write_text(
            json.dumps({"generate": "leaf-spine", "hosts": 64, "hosts_per_leaf": 8, "nic": nic})
        )
        command = [launch.ECHELON, "bench", "allreduce", "--simulate", "64.yaml", "--network", "packet"]
        one, four = (timed([*command, "-b", size, "-e", size]) for size in ("1G", "4G"))
        case = f"an all-reduce on 64 GPUs at {gigabits} Gbit/s"
        results += [
            compare(f"{case}, 1 GiB", [one.seconds], [30], "the aim", "s"),
            compare(f"{case}, 4 GiB", [four.seconds], [4 * one.seconds], "four times 1 GiB", "s"),
            compare(f"{case}, 4 GiB", [four.gigabytes], [one.gigabytes], "1 GiB", "GB of memory"),
        ]
    return results


def run(options: Options) -> list[Result]:
    program = os.environ.get("HTSIM_ROCE")
    if not program:
        progress("To compare with uet-htsim, set HTSIM_ROCE to the whole path of its htsim_roce.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return _growth() + (_beside_htsim(program, options) if program else [])


def _predicted(scenario: Path, topology: dict[str, Any], policy: str, seeds: range) -> float:
    """The beds run TCP, which loses little to drops, so they stand as lossless with no DCQCN."""
    fabric = {"congestion_control": "none", "mtu": 9000, "proxy": {"period": "100us"}}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "bed.yaml"
        file.write_text(json.dumps({**topology, "fabric": fabric}))
        command = [launch.ECHELON, "sim", scenario, "--topology", file, "--network", "packet", "--json"]
        runs = [
            launch.result_of([*command, "--policy", policy, "--warm-up", 5, "--seed", seed]) for seed in seeds
        ]
    return float(statistics.mean(run["runs"][0]["jobs"][0]["iteration_s"] for run in runs))


def _measured(
    options: Options, variables: dict[str, str], scenario: Path, bed: launch.Bed | launch.Fabric
) -> float:
    command = launch.rig(options.release, variables, "play", scenario, "--iterations", 6, "--namespaces")
    played = launch.result_of(bed.around(command, options.congestion))
    return float(statistics.mean(played["jobs"][0]["iteration_s"][3:]))


def run_on_beds(options: Options) -> list[Result]:
    # TCP's and IP's headers take 66 bytes of 9,014.
    share = 8948 / 9014
    hashed = {
        "generate": "leaf-spine",
        "hosts": 8,
        "hosts_per_leaf": 4,
        "nic": {"rate": "100Mbps", "efficiency": share},
    }
    sites = {
        "generate": "leaf-spine",
        "hosts": 4,
        "nic": {"rate": "200Mbps", "efficiency": share},
        "sites": {"count": 2, "rate": "10Gbps", "latency": "25ms"},
    }
    seeds = range(options.first_seed, options.first_seed + (options.runs or 8))
    fabrics = [launch.Fabric(100, 2, 4, (100,) * 4, seed) for seed in seeds]
    cases: list[tuple[str, Path, dict[str, Any], list[launch.Bed | launch.Fabric], range]] = [
        ("ECMP", paths.REPLICAS, hashed, [*fabrics], range(40)),
        (
            "two sites",
            nccl.ROOT / "bench/scenarios/harm/two-sites.yaml",
            sites,
            [harm.BEDS["two-sites"]],
            range(1),
        ),
    ]
    results = []
    for name, scenario, topology, beds, draws in cases:
        for side, policy, variables in [("NCCL", "fair", paths.SOCKET), ("Echelon", "learned", paths.PLUGIN)]:
            progress(f"{name}: {side}")
            measured = statistics.mean(_measured(options, variables, scenario, bed) for bed in beds)
            predicted = _predicted(scenario, topology, policy, draws)
            results.append(compare(f"{name}, {side}", [predicted], [measured], "measured", "s an iteration"))
    return results
