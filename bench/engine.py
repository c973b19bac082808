"""The simulator's speed: collectives beside SimGrid, and a large job beside one a tenth of its size."""

import json
import tempfile
from pathlib import Path

from bench.options import Options
from bench.process import Timed, timed
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

SIZE = 1 << 30
PEER_TIMEOUT_S = 60
POLICIES = ["fair", "fifo", "static", "coflow", "sincronia", "crux", "echelon-paper", "echelon"]


def _simulate(scenario: dict[str, object], *flags: str) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "scenario.yaml"
        file.write_text(json.dumps(scenario))
        return timed([launch.ECHELON, "sim", file, "--json", "--no-advice", "--exact", *flags])


def _collective(kind: str, hosts: int, spines: int, routing: str) -> dict[str, object]:
    topology = {
        "generate": "fat-tree",
        "hosts": hosts,
        "nic": "100Gbps",
        "hosts_per_leaf": 8,
        "oversubscription": 8 / spines,
        "routing": routing,
    }
    task = {"id": kind, kind: SIZE, "ranks": list(range(hosts))}
    return {"topology": topology, "jobs": [{"name": "bench", "tasks": [task]}]}


def _beside_simgrid(kind: str, hosts: int, spines: int, runs: int) -> list[Result]:
    case = f"{kind}, {hosts} hosts" + ("" if spines == 8 else f", {8 // spines}:1")
    command = [nccl.BUILD / "bin/simgrid-peer", kind, hosts, SIZE, spines, "--log=root.thres:warning"]
    ours: list[Timed] = []
    peer: list[Timed] = []
    for number in range(runs):
        progress(f"engine, {case}: run {number + 1}")
        ours.append(_simulate(_collective(kind, hosts, spines, "destination"), "--policy", "fair"))
        if not peer or peer[0].output is not None:
            peer.append(timed(command, PEER_TIMEOUT_S))
    peer_times = [run.seconds for run in peer]
    name = "SimGrid" if peer[0].output is not None else "SimGrid, stopped unfinished"
    results = [compare(case, [run.seconds for run in ours], peer_times, name, "s")]
    if peer[0].output is not None:
        end = json.loads(ours[0].output or "")["runs"][0]["end_s"]
        results.append(compare(f"{case}: simulated", [end * 1e3], [float(peer[0].output) * 1e3], name, "ms"))
    else:
        hashed = [
            _simulate(_collective(kind, hosts, spines, "ecmp"), "--policy", "fair") for _ in range(runs)
        ]
        results.append(compare(f"{case}, ECMP", [run.seconds for run in hashed], peer_times, name, "s"))
    return results


def _large_job(replicas: int, topology: str = "dgx-h100") -> dict[str, object]:
    job = {
        "name": "llama",
        "model": {"layers": 126, "hidden": 16384, "heads": 128, "seq": 8192, "vocab": 128256},
        "parallel": {"tp": 8, "pp": 16, "dp": replicas, "sequence_parallel": True},
        "batch": {"global": 16 * replicas},
    }
    return {"topology": topology, "jobs": [job]}


def _at_scale(runs: int) -> list[Result]:
    results = []
    for replicas in (13, 128):
        progress(f"engine, {128 * replicas} GPUs and ten times as many")
        pairs = [
            [_simulate(_large_job(n), "--policy", "fair") for n in (replicas, 10 * replicas)]
            for _ in range(runs)
        ]
        small, large = ([run.seconds for run in side] for side in zip(*pairs, strict=True))
        results.append(compare(f"{1280 * replicas} GPUs", large, small, f"{128 * replicas} GPUs", "s"))

    # Hashed routes and jitter break the symmetry that lets replicas share their events.
    progress("engine, 16384 GPUs under each policy")
    flags = ["--enforce", "ideal", "--jitter", "5%", "--effort", "0"]
    rough = {
        policy: [
            _simulate(_large_job(128, "rail-optimised"), "--policy", policy, *flags) for _ in range(runs)
        ]
        for policy in POLICIES
    }
    for policy, samples in rough.items():
        times = [[run.seconds for run in side] for side in (samples, rough["fair"])]
        results.append(compare(f"16384 GPUs, ECMP and jitter: {policy}", times[0], times[1], "fair", "s"))
    peak = max(run.gigabytes for samples in rough.values() for run in samples)
    return [
        *results,
        compare("16384 GPUs: the most memory", [peak], [rough["fair"][0].gigabytes], "fair", "GB"),
    ]


def run(options: Options) -> list[Result]:
    runs = options.runs or 3
    cases = [("allreduce", 1024, 8), ("alltoall", 256, 8), ("alltoall", 128, 2), ("alltoall", 1024, 8)]
    return [result for case in cases for result in _beside_simgrid(*case, runs)] + _at_scale(runs)
