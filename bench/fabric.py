"""The plugin's own code on simulated packets at 100 to 800 Gbit/s, beside NCCL."""

import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.options import Options
from bench.random_fabrics import GIGABITS, FabricCase, fabric_case
from bench.results import Result, progress
from tests.testbed import launch

CASES = 100
IN_PACKETS = ["--network", "packet", "--warm-up", 40]
SECONDS_TO_SETTLE = 8
AS_IT_COMES, SPRAYING = "NCCL as it comes", "NCCL on switches that spray"
# Each peer's change to the topology.
PEERS = {
    "NCCL, 4 queue pairs": "topology.nccl.queue_pairs=4",
    "NCCL, 16 queue pairs": "topology.nccl.queue_pairs=16",
    SPRAYING: "topology.routing=spraying",
}
AIMS = {AS_IT_COMES: 0.98, SPRAYING: 0.9}


@dataclass(frozen=True)
class Gains:
    case: FabricCase
    over: dict[str, float]  # By peer, for the job that does worst.
    while_learning: float
    by_flows: float


def _runs(scenario: dict[str, Any], policies: str, *flags: object) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "case.yaml"
        file.write_text(json.dumps(scenario))
        command = [launch.ECHELON, "sim", file, "--json", "--no-advice", "--policy", policies, *flags]
        report = launch.result_of(command)
    return list(report.get("points", [report])[0]["runs"])


def _gain(ours: dict[str, Any], peer: dict[str, Any], key: str = "iteration_s") -> float:
    return float(min(other[key] / job[key] for job, other in zip(ours["jobs"], peer["jobs"], strict=True)))


def gains_in(case: FabricCase, peers: dict[str, str]) -> Gains:
    fair, ours = _runs(case.scenario, "fair,learned", *IN_PACKETS)
    others = {
        peer: _runs(case.scenario, "fair", *IN_PACKETS, "--sweep", change)[0]
        for peer, change in peers.items()
    }
    fluid_fair, fluid = _runs(case.scenario, "fair,learned")
    over = {peer: _gain(ours, run) for peer, run in {AS_IT_COMES: fair, **others}.items()}
    return Gains(case, over, _gain(ours, fair, "warm_up_iteration_s"), _gain(fluid, fluid_fair))


def _measured(case: FabricCase) -> Gains:
    gains = gains_in(case, PEERS)
    ratios = ", ".join(f"{gain:.3f}" for gain in gains.over.values())
    progress(f"{case.name}: {ratios}; learning {gains.while_learning:.3f}; flows {gains.by_flows:.3f}")
    return gains


def settled_gain(case: FabricCase) -> float:
    """Over NCCL as it comes, once the job has checked its paths and DCQCN has recovered."""
    scenario = {**case.scenario, "jobs": [{**job, "iterations": 48} for job in case.scenario["jobs"]]}
    iteration_s = min(job["iteration_s"] for job in _runs(scenario, "fair")[0]["jobs"])
    warm_up = round(SECONDS_TO_SETTLE / iteration_s)
    fair, ours = _runs(scenario, "fair,learned", "--network", "packet", "--warm-up", warm_up)
    progress(f"{case.name}: {_gain(ours, fair):.3f}; before {_gain(ours, fair, 'warm_up_iteration_s'):.3f}")
    return _gain(ours, fair)


def _ratio(case: str, ratio: float, peer: str) -> Result:
    return Result(case, ratio, 1, peer, "x", ratio, 0, 0)


def _count(case: str, met: list[bool], peer: str) -> Result:
    return Result(case, sum(met), len(met), peer, "cases", sum(met) / len(met), 0, 0)


def _against(peer: str, name: str, gains: list[float]) -> list[Result]:
    results = [_ratio(f"{name}: geometric mean", statistics.geometric_mean(gains), peer)]
    if peer in AIMS:
        results.append(_ratio(f"{name}: worst", min(gains), peer))
        results.append(_count(f"{name}: {AIMS[peer]}x or more", [g >= AIMS[peer] for g in gains], peer))
    return results


def _summary(name: str, group: list[Gains]) -> list[Result]:
    results = [
        row for peer in group[0].over for row in _against(peer, name, [one.over[peer] for one in group])
    ]
    results.append(_ratio(f"{name}: worst warm-up", min(one.while_learning for one in group), AS_IT_COMES))
    agree = [abs(one.by_flows - one.over[AS_IT_COMES]) <= 0.05 for one in group]
    return [*results, _count(f"{name}: within five points", agree, "the flow model")]


def _cases(options: Options) -> list[FabricCase]:
    cases = [fabric_case(options.first_seed + number) for number in range(options.runs or CASES)]
    return [case for case in cases if options.wants(case.name)]


def run_settled(options: Options) -> list[Result]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        gains = list(pool.map(settled_gain, [case for case in _cases(options) if case.has_dcqcn]))
    return _against(AS_IT_COMES, "DCQCN, settled", gains) if gains else []


def run(options: Options) -> list[Result]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        gains = list(pool.map(_measured, _cases(options)))
    groups = {
        "no DCQCN": [one for one in gains if not one.case.has_dcqcn],
        "DCQCN": [one for one in gains if one.case.has_dcqcn],
    }
    by_rate = {
        rate: [one.over[AS_IT_COMES] for one in gains if one.case.gigabits == rate] for rate in GIGABITS
    }
    return [row for name, group in groups.items() if group for row in _summary(name, group)] + [
        _ratio(f"{rate} Gbit/s: geometric mean", statistics.geometric_mean(group), AS_IT_COMES)
        for rate, group in by_rate.items()
        if group
    ]
