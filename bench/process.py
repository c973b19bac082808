"""Measures a whole process."""

import os
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    output: str | None  # None if it was stopped.


def timed(command: Sequence[object], timeout: float = 600) -> Timed:
    began = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        output = process.stdout.read()
        timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    seconds = time.monotonic() - began
    if status != 0 and seconds < timeout:
        raise RuntimeError(f"{command[0]} failed")
    return Timed(seconds, usage.ru_maxrss * 1024 / 1e9, output if status == 0 else None)
