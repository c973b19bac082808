"""What the tests of the trace readers share."""

import json

from tests.cli.test_commands import echelon
from tests.testbed import launch

# A gigabyte takes a second, with no latency.
PLAIN_LINKS = ["--link-rate", "1GB/s"]
MEMORY_CAP = 512 << 20
CPU_CAP_S = 20


def replay(trace, *flags):
    links = [] if "--topology" in flags or "--link-rate" in flags else PLAIN_LINKS
    return json.loads(echelon("replay", trace, "--policy", "fair", "--json", *links, *flags).stdout)


def end_of(trace, *flags):
    return replay(trace, *flags)["runs"][0]["end_s"]


def summary_of(trace, *flags):
    return json.loads(echelon("replay", trace, "--summary", "--json", *flags).stdout)["trace"]


def operations_in(trace):
    return {kind: (total["count"], total["bytes"]) for kind, total in summary_of(trace)["operations"].items()}


def notes_on(trace, *flags):
    return " ".join(summary_of(trace, *flags)["notes"])


def refusal(*arguments):
    """What the command says when it refuses, within caps on memory and processor time."""
    caps = ["prlimit", f"--as={MEMORY_CAP}", f"--cpu={CPU_CAP_S}"]
    message = launch.run([*caps, launch.ECHELON, *arguments], 2).stderr
    assert "needs more memory" not in message
    return message


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def variations_of(text):
    return [
        text.replace("\n", "\r\n"),
        "\ufeff" + text,
        text.replace(" ", "\t"),
        text.replace("\n", " \n\n").rstrip(),
    ]
