"""How fast the gate decides, how busy it keeps a fast link, and what a message costs in instructions."""

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

LINK_GBIT = 800
LEAST_CARRIED = 0.98
LONGEST_SEND = 1.15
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
        compare(case, [run[case] for run in runs], [LINK_GBIT], "the link", "Gbit/s", higher_is_better=True)
        for case in runs[0]
    ]
    links = launch.result_of([*program, "link"])
    carried, sends = links["carried"], links["send"]
    short, long = sum(share < LEAST_CARRIED for share in carried), sum(time > LONGEST_SEND for time in sends)
    for case, shares in [
        ("carried", carried),
        (f"the least; {short} are under {LEAST_CARRIED}", [min(carried)]),
    ]:
        rows.append(
            compare(f"{len(carried)} links: {case}", shares, [1], "no gate", "x", higher_is_better=True)
        )
    for case, times in [
        ("an urgent send", sends),
        (f"the longest; {long} are over {LONGEST_SEND}", [max(sends)]),
    ]:
        rows.append(compare(f"{len(sends)} links: {case}", times, [1], "its time alone", "x"))
    return rows + _instructions(options)
