"""How fast the gate decides, how busy it keeps a fast link, and what a message costs in instructions."""

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

LINK_GBIT = 400
NEEDED_MILLION_CHUNKS = 5
MESSAGE_BYTES = 16384


def _instructions(options: Options) -> list[Result]:
    if options.release != nccl.RELEASES[-1] or "verbs" not in options.transports:
        return []
    progress("counting instructions on Soft-RoCE")
    variables = {"ECHELON_TRANSPORT": "verbs", "ECHELON_GPUDIRECT": "off"}
    command = launch.rig(
        options.release, variables, "instructions", "--sizes", MESSAGE_BYTES, "--iterations", 64
    )
    counted = launch.result_of(launch.in_guest(command))
    return [
        compare(
            "a message, at both ends", [counted["ours"]], [counted["built_in"]], "NCCL IB", "instructions"
        )
    ]


def run(options: Options) -> list[Result]:
    variables = {"ECHELON_POLICY": "static", "ECHELON_METRICS": "off", "ECHELON_SHARED": "off"}
    program = launch.with_variables(variables, [str(nccl.BUILD / "bin/gate-load")])
    runs = [launch.result_of([*program, "speed"]) for _ in range(options.runs or 5)]
    rows = [
        compare(
            case,
            [run[case] for run in runs],
            [NEEDED_MILLION_CHUNKS],
            "the target",
            "million chunks/s",
            higher_is_better=True,
        )
        for case in runs[0]
    ]
    rows += [
        compare(case, [share * LINK_GBIT], [LINK_GBIT], "the link", "Gbit/s", higher_is_better=True)
        for case, share in launch.result_of([*program, "link"]).items()
    ]
    return rows + _instructions(options)
