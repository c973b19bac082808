"""Prints the description of the job that Megatron-LM would run with these arguments."""

import argparse
import json

from echelon.megatron import DescriptionError, describe


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m echelon.megatron",
        usage="%(prog)s [--world-size N] [--name NAME] [--tflops N] [--ignore NAMES] "
        "MEGATRON-ARGUMENT... > job.yaml",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--world-size", type=int, metavar="N", help="the job's ranks (default: $WORLD_SIZE)")
    parser.add_argument("--name", default="megatron", help="the job's name (default: %(default)s)")
    parser.add_argument("--tflops", type=float, metavar="N", help="what one GPU sustains")
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="NAMES",
        help="describe the job as if these arguments were absent, like optimizer,moe-enable-deepep",
    )
    own, megatron = parser.parse_known_args()
    ignore = ",".join(own.ignore).split(",")
    try:
        scenario = describe(
            megatron, world_size=own.world_size, name=own.name, tflops=own.tflops, ignore=ignore
        )
    except DescriptionError as error:
        parser.exit(2, f"echelon.megatron: {error}\n")
    print(json.dumps(scenario, indent=2))


if __name__ == "__main__":
    main()
