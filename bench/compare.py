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


def _play(name: str, policy: str, iterations: int, options: Options) -> tuple[list[float], str]:
    bed, scenario, scale = CASES[name]
    flags = ["--iterations", iterations, "--scale", scale, "--namespaces"]
    variables = launch.through("tcp") | {"ECHELON_POLICY": policy}
    played = launch.run(
        bed.around(launch.rig(options.release, variables, "play", nccl.ROOT / scenario, *flags))
    )
    return launch.result_in(played.stdout)["jobs"][0]["iteration_s"], played.stderr


def _rows(name: str, options: Options) -> list[Result]:
    separate = []
    for _ in range(options.runs or 3):
        theirs = _play(name, "fair", TIMED, options)[0]
        ours = _play(name, "echelon", BEFORE_BLOCKS + 2 + TIMED, options)[0][-TIMED:]
        separate.append(statistics.mean(theirs) / statistics.mean(ours))
    log = _play(name, "compare", BEFORE_BLOCKS + 6 * PAIRS + 2, options)[1]
    estimate, low, high = map(float, GAIN.findall(log)[-1])
    progress(f"{name}: {estimate} from {low} to {high}; separate launches give {separate}")
    return [
        compare(f"{name}: {which}", [value], separate, "separate launches", "x", higher_is_better=True)
        for which, value in [("the gain", estimate), ("its lower end", low), ("its upper end", high)]
    ]


def run(options: Options) -> list[Result]:
    return [row for name in CASES if options.wants(name) for row in _rows(name, options)]
