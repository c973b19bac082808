"""The gain that ECHELON_POLICY=compare reports from one run, beside the gain of separate launches."""

import re
import statistics

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

BEFORE_BLOCKS, PAIRS, TIMED = 19, 6, 8
GAIN = re.compile(r"the gain is ([\d.]+)x \(95% interval: ([\d.]+)x to ([\d.]+)x\)")
# Each bed, with its job and the share of the job's sizes and times that is played.
CASES: dict[str, tuple[launch.Bed | launch.Fabric, str, float]] = {
    "ECMP": (launch.Fabric(100, 2, 4, (100,) * 4), "examples/testbed-ecmp.yaml", 0.5),
    "pipeline": (launch.Bed(4, "200mbit"), "examples/testbed-pipeline.yaml", 0.25),
}
# In each run. Under ECMP every launch has its own collisions, so their mean takes many.
LAUNCHES_AS_NCCL = {"ECMP": 6, "pipeline": 1}
PEER = "separate launches"


def _play(name: str, policy: str, iterations: int, options: Options) -> tuple[list[float], str]:
    bed, scenario, scale = CASES[name]
    flags = ["--iterations", iterations, "--scale", scale, "--namespaces"]
    variables = launch.through("tcp") | {"ECHELON_POLICY": policy}
    played = launch.run(
        bed.around(launch.rig(options.release, variables, "play", nccl.ROOT / scenario, *flags))
    )
    return launch.result_in(played.stdout)["jobs"][0]["iteration_s"], played.stderr


def _rows(name: str, options: Options) -> list[Result]:
    theirs, ours, intervals = [], [], []
    for _ in range(options.runs or 3):
        for _ in range(LAUNCHES_AS_NCCL[name]):
            theirs.append(statistics.mean(_play(name, "fair", TIMED, options)[0]))
        ours.append(statistics.mean(_play(name, "echelon", BEFORE_BLOCKS + 2 + TIMED, options)[0][-TIMED:]))
        log = _play(name, "compare", BEFORE_BLOCKS + 6 * PAIRS + 2, options)[1]
        intervals.append(map(float, GAIN.findall(log)[-1]))
    progress(f"{name}: separate launches take {theirs} s as NCCL, and {ours} s by default")
    separate = [statistics.geometric_mean(theirs) / statistics.geometric_mean(ours)]
    return [
        compare(f"{name}, run {number}: {which}", [value], separate, PEER, "x", higher_is_better=True)
        for number, interval in enumerate(intervals, 1)
        for which, value in zip(["the gain", "its lower end", "its upper end"], interval, strict=True)
    ]


def run(options: Options) -> list[Result]:
    return [row for name in CASES if options.wants(name) for row in _rows(name, options)]
