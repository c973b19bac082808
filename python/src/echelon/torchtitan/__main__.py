"""Prints the description of the job that torchtitan would run with this configuration."""

import argparse
import json

from echelon.torchtitan import DescriptionError, describe, read_configuration


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m echelon.torchtitan",
        usage="%(prog)s CONFIGURATION [OPTION...] [--SECTION.KEY VALUE...] > job.yaml",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument(
        "file", metavar="CONFIGURATION", help="a TOML file, or the JSON that debug.save_config_file writes"
    )
    parser.add_argument("--world-size", type=int, metavar="N", help="the job's ranks (default: $WORLD_SIZE)")
    parser.add_argument("--name", default="torchtitan", help="the job's name (default: %(default)s)")
    parser.add_argument("--model", help="one of Echelon's, or a config.json, in place of the configuration's")
    parser.add_argument(
        "--fp8", action="store_true", help="for linear layers in FP8, which the JSON does not show"
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="KEYS",
        help="describe the job as if these were absent, like training.enable_cpu_offload",
    )
    own, overrides = parser.parse_known_args()
    try:
        scenario = describe(
            read_configuration(own.file, overrides),
            world_size=own.world_size,
            name=own.name,
            model=own.model,
            fp8=own.fp8,
            ignore=",".join(own.ignore).split(","),
        )
    except DescriptionError as error:
        parser.exit(2, f"echelon.torchtitan: {error}\n")
    print(json.dumps(scenario, indent=2))


if __name__ == "__main__":
    main()
