"""The time of a job's iterations, played through real NCCL."""

import statistics
from pathlib import Path

from tests.testbed import launch

TIMED = 4
# The rig plays one more before these, so the first that is timed is the twentieth, after the first trial.
UNTIMED_WHILE_LEARNING = 18
UNIT = "s an iteration"


def mean_time(
    release: str, variables: dict[str, str], scenario: Path, untimed: int, bed: launch.Bed, congestion: str
) -> float:
    command = launch.rig(
        release, variables, "play", scenario, "--iterations", untimed + TIMED, "--namespaces"
    )
    played = launch.result_of(bed.around(command, congestion))
    return float(statistics.mean(played["jobs"][0]["iteration_s"][untimed:]))
