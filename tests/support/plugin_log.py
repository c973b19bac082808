"""Reads what the plugin logged under real NCCL."""

import re
from collections import Counter

SEND = re.compile(r"send bytes=(\d+) communicator=(\d+) operation=(\w+) number=(\d+) position=(-?\d+)")


def logging_to(folder):
    return {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": f"{folder}/%p.log", "ECHELON_LOG_SENDS": 1}


def logs_in(folder):
    """One text for each process."""
    return [path.read_text() for path in sorted(folder.glob("*.log"))]


def totals(log):
    """The sums over the log's closed connections."""
    sums = Counter()
    for line in re.findall(r"closed connection to \S+ (.*)", log):
        sums.update({key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", line)})
    return sums


def bytes_by_operation(log):
    """[(kind, bytes on the wire)], by communicator and then in the order the operations were called."""
    sums = Counter()
    for size, communicator, kind, number, _ in SEND.findall(log):
        sums[int(communicator), int(number), kind] += int(size)
    return [(kind, size) for (_, _, kind), size in sorted(sums.items())]
