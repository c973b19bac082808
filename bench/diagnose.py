"""How often `echelon diagnose` names a planted fault, and how long it takes on a large job."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.options import Options
from bench.planted_faults import FAULTS, Planted, planted
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

FAULTY, HEALTHY = 20, 10
LARGE_RANKS, LARGE_TARGET_S = 4096, 10
LONGEST_RUN_S = 300


def findings_in(recording: Path) -> list[dict[str, Any]]:
    return list(launch.result_of([launch.ECHELON, "diagnose", recording, "--json"])["findings"])


def diagnosed(case: Planted, folder: Path) -> list[dict[str, Any]]:
    """Runs the job until it ends, or is seen to be stuck after the planted fault, when it is killed."""
    recording, log, limit = folder / "recording", folder / "log", time.monotonic() + LONGEST_RUN_S
    variables = launch.clean_environment()
    with (
        log.open("w") as out,
        subprocess.Popen(case.command, env=variables, stdout=out, stderr=out, start_new_session=True) as job,
    ):
        try:
            while job.poll() is None and time.monotonic() < limit:
                time.sleep(1)
                # On a busy host the job may also pause before that, for as long as a hang takes to show.
                is_planted = b"omits a collective" in log.read_bytes()
                if is_planted and any(found["kind"] == "stuck" for found in findings_in(recording)):
                    break
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    return findings_in(recording)


def _is_right(seed: int, kind: str, options: Options) -> bool:
    with tempfile.TemporaryDirectory() as name:
        case = planted(seed, kind, options.release, Path(name))
        findings = diagnosed(case, Path(name))
    is_right = case.is_found_in(findings)
    said = findings[0]["summary"] if findings else "no finding"
    progress(f"{case.name}, {kind or 'healthy'} {sorted(case.ranks) if kind else ''}: {said} {is_right}")
    return is_right


def _time_of_a_large_job() -> float:
    with tempfile.TemporaryDirectory() as folder:
        launch.run([nccl.BUILD / "bin/simulated-recordings", folder, LARGE_RANKS])
        began = time.monotonic()
        findings = findings_in(Path(folder))
        taken = time.monotonic() - began
    if [(found["kind"], found["ranks"]) for found in findings] != [("late_rank", [LARGE_RANKS // 3])]:
        raise RuntimeError(f"the large job's late rank was not found: {findings}")
    return taken


def run(options: Options) -> list[Result]:
    kinds = [FAULTS[number % len(FAULTS)] for number in range(FAULTY)] + [""] * HEALTHY
    right: dict[str, list[bool]] = {}
    for number, kind in enumerate(kinds):
        if options.wants(name := kind or "healthy"):
            right.setdefault(name, []).append(_is_right(options.first_seed + number, kind, options))
    rows = [
        compare(f"{name}: right", [sum(all_)], [len(all_)], "all", "runs", higher_is_better=True)
        for name, all_ in right.items()
    ]
    if options.wants("large"):
        rows.append(
            compare(f"{LARGE_RANKS} ranks", [_time_of_a_large_job()], [LARGE_TARGET_S], "the target", "s")
        )
    return rows
