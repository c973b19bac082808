"""What tagging, gating and recording add to a send, with the wire taken away."""

import tempfile

from bench.options import Options
from bench.results import Result, compare
from tests.testbed import launch, nccl


def run(options: Options) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        # Left to learn, it would find that the gate gains nothing here, and turn it off.
        variables = {"ECHELON_POLICY": "static", "ECHELON_RECORD": folder, "ECHELON_METRICS": folder}
        command = launch.with_variables(variables, [str(nccl.BUILD / "bin/tagging-cost")])
        runs = [launch.result_of(command) for _ in range(options.runs or 5)]

    def row(case: str, ours: str, peer: str, peer_name: str, unit: str) -> Result:
        return compare(case, [run[ours] for run in runs], [run[peer] for run in runs], peer_name, unit)

    allocations = max(run["allocations"] for run in runs)
    return [
        row("a send, tagged and recorded", "lone_tagged", "lone_bare", "untagged", "ns"),
        row("the same through a contested gate", "lone_gated", "lone_bare", "untagged", "ns"),
        row(
            "one of eight open sends, tagged and recorded",
            "pipelined_tagged",
            "pipelined_bare",
            "untagged",
            "ns",
        ),
        row("one of eight through a contested gate", "pipelined_gated", "pipelined_bare", "untagged", "ns"),
        row("a send that is timed for diagnose", "lone_timed", "lone_tagged", "not timed", "ns"),
        row("one of eight that are timed", "pipelined_timed", "pipelined_tagged", "not timed", "ns"),
        row("memory after a million operations", "last_mb", "early_mb", "after 200,000", "MB"),
        Result(
            "allocations on the sending path", allocations, 0, "none", "in all", float(allocations == 0), 0, 0
        ),
    ]
