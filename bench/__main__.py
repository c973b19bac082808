import argparse
import dataclasses
import json
import sys

from bench import (
    accuracy,
    allreduce,
    compare,
    coordinator,
    diagnose,
    engine,
    fabric,
    field,
    gate,
    harm,
    hosts,
    jobs,
    learned,
    learner,
    overtake,
    packets,
    paths,
    pipeline,
    policies,
    power,
    readers,
    soak,
    tagging,
    verdicts,
)
from bench.options import Options
from bench.results import table
from tests.testbed import nccl

TRANSPORTS = ["tcp", "verbs", "dpdk", "plugin"]
UNDER_NCCL = {
    "allreduce": allreduce.run,
    "compare": compare.run,
    "diagnose": diagnose.run,
    "gate": gate.run,
    "footprint": hosts.run_footprint,
    "harm": harm.run,
    "hosts": hosts.run,
    "overtake": overtake.run,
    "paths": paths.run,
    "pipeline": pipeline.run,
    "learned": learned.run,
    "jobs": jobs.run,
    "packets-on-beds": packets.run_on_beds,
}
BENCHMARKS = {
    **UNDER_NCCL,
    "field": field.run,
    "fabric": fabric.run,
    "fabric-settled": fabric.run_settled,
    "packets": packets.run,
    "verdicts": verdicts.run,
    "policies": policies.run,
    "engine": engine.run,
    "accuracy": accuracy.run,
    "power": power.run,
    "readers": readers.run,
    "learner": learner.run,
    "harm-simulated": harm.run_simulated,
    "tagging": tagging.run,
    "soak": soak.run,
    "coordinator": coordinator.run_mixes,
    "coordinator-large": coordinator.run_large,
    "many-jobs": coordinator.run_many_jobs,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures Echelon beside its peers.")
    parser.add_argument("name", choices=BENCHMARKS)
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    parser.add_argument(
        "--runs", type=int, choices=range(1, 100), metavar="N", help="runs of each side, interleaved"
    )
    parser.add_argument(
        "--nccl", choices=[*nccl.RELEASES, nccl.SYSTEM], help="by default the newest one installed"
    )
    parser.add_argument("--transport", choices=TRANSPORTS, help="measure this transport only")
    parser.add_argument(
        "--congestion", default="cubic", help="TCP's congestion control on both sides (cubic)"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="compare, diagnose, fabric, field, harm, hosts, paths, pipeline: the cases whose names match",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1000,
        help="coordinator, diagnose, fabric, harm, paths: the first seed (1000)",
    )
    arguments = parser.parse_args()

    release = arguments.nccl or nccl.newest()
    if arguments.name in UNDER_NCCL and (release is None or nccl.library(release) is None):
        print(
            "bench: that needs an NCCL library; install micromamba or conda so that ./dev can fetch one",
            file=sys.stderr,
        )
        return 2
    transports = [arguments.transport] if arguments.transport else TRANSPORTS
    try:
        results = BENCHMARKS[arguments.name](
            Options(
                release or "",
                arguments.runs,
                transports,
                arguments.congestion,
                arguments.only,
                arguments.seed,
            )
        )
    except RuntimeError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    report = {
        "nccl": release if arguments.name in UNDER_NCCL else None,
        "results": [dataclasses.asdict(result) for result in results],
    }
    print(json.dumps(report) if arguments.json else table(results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
