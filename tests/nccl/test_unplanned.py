"""Under released NCCL libraries, with no plan: learning, recording, metrics and a chained profiler."""

import json
import os
import re
import signal
import subprocess
import time
from collections import Counter

import pytest

from tests.cli.test_commands import EXAMPLES, echelon
from tests.conftest import unavailable
from tests.nccl.test_real_nccl import collectives
from tests.support import plugin_log
from tests.testbed import launch, nccl
from tests.traces.replaying import operations_in, refusal, summary_of

SCENARIO = EXAMPLES / "blocking-allreduce.yaml"
PROMTOOL = nccl.CACHE / "prometheus/usr/bin/promtool"
PACED = launch.PLUGIN | {"ECHELON_TRANSPORT": "tcp", "ECHELON_TCP_PACE": "200Mbps"}
GROUP, COLLECTIVE, PAIR, PROXY, STEP, KERNEL = 1, 2, 4, 8, 16, 64


def play(release, variables, iterations, scale=0.25):
    return launch.rig(release, variables, "play", SCENARIO, "--iterations", iterations, "--scale", scale)


@pytest.mark.parametrize(
    ("release", "kernel_events"), [("2.26.5", 0), ("2.27.3", 1), ("2.30.7", 0)], indirect=["release"]
)
def test_roles_are_tried_and_then_turned_round(release, kernel_events, tmp_path):
    variables = PACED | plugin_log.logging_to(tmp_path) | {"ECHELON_KERNEL_EVENTS": kernel_events}
    times = launch.result_of(play(release, variables, 8, 0.5))["jobs"][0]["iteration_s"]
    # A trial ends once it has lost 0.7 of an iteration, which a busy host can make the roles seem to do.
    may_have_ended = max(times[4:6]) > 1.5 * min(times[:4])
    logs = plugin_log.logs_in(tmp_path)
    assert len(logs) == 2
    for log in logs:
        tags = {
            (kind, int(number)): (source, int(urgency))
            for kind, number, source, urgency in re.findall(
                r"operation=(\w+) number=(\d+) .* source=(\w+) urgency=(-?\d+)", log
            )
        }
        assert {source for (kind, number), (source, _) in tags.items() if kind == "send" and number < 5} == {
            "off"
        }
        assert tags["send", 5][0] == "inferred"
        assert tags["send", 5][1] < tags["allreduce", 25][1], "roles put the snapshot first"
        if tags["send", 8][0] == "off":
            assert may_have_ended, times
        else:
            assert tags["send", 8][0] == "learned" and tags["allreduce", 40][1] < tags["send", 8][1]


@pytest.mark.parametrize(("release", "kernel_events"), [("2.26.5", 0), ("2.30.7", 1)], indirect=["release"])
def test_a_recording_is_replayed_and_planned(release, kernel_events, tmp_path):
    folder = tmp_path / "recording"
    launch.run(
        play(
            release,
            PACED
            | {"ECHELON_POLICY": "fair", "ECHELON_RECORD": folder, "ECHELON_KERNEL_EVENTS": kernel_events},
            3,
        )
    )
    assert operations_in(folder) == {"allreduce": (10, 5e6), "send": (2, 3e6), "recv": (2, 3e6)}
    assert "Of 4 iterations" in summary_of(folder)["notes"][0]
    echelon("plan", folder, "--classes", 1, "--effort", 0.05, "-o", tmp_path / "plan")
    launch.run(
        play(release, PACED | plugin_log.logging_to(tmp_path) | {"ECHELON_PLAN": tmp_path / "plan"}, 1)
    )
    for totals in map(plugin_log.totals, plugin_log.logs_in(tmp_path)):
        assert totals["planned"] == totals["sends"] > 0
    max(folder.iterdir()).unlink()
    assert "gather every rank's file" in refusal("replay", folder)


def test_a_running_job_can_be_watched_and_a_killed_one_replayed(release, tmp_path):
    if not PROMTOOL.exists():
        unavailable("promtool is not installed; ./dev test fetches it")
    command = play(
        release,
        PACED
        | {"ECHELON_POLICY": "static", "ECHELON_METRICS": tmp_path / "m", "ECHELON_RECORD": tmp_path / "r"},
        1000,
    )
    with subprocess.Popen(command, env=launch.clean_environment(), start_new_session=True) as job:
        try:
            rows, limit = [], time.monotonic() + 120
            while len(rows) < 6 or not all(
                row["iteration_s"] and row["source"] == "inferred" for row in rows
            ):
                assert job.poll() is None and time.monotonic() < limit, rows
                time.sleep(0.2)
                rows = json.loads(echelon("top", tmp_path / "m", "--json").stdout)["communicators"]
            table = echelon("top", tmp_path / "m").stdout
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    assert Counter((row["job"], row["rank"], row["role"]) for row in rows) == {
        ("sharded", rank, role): count for rank in (0, 1) for role, count in [("blocking", 2), ("bulk", 1)]
    }
    assert all(row["sent_bytes"] >= 500_000 * row["operations"] > 0 for row in rows if row["role"] == "bulk")
    assert sum(row["held_s"] for row in rows) > 0 and len(table.splitlines()) == 7
    files = list((tmp_path / "m").glob("*.prom"))
    assert len(files) == 2
    for file in files:
        subprocess.run([PROMTOOL, "check", "metrics"], input=file.read_bytes(), check=True)
    assert operations_in(tmp_path / "r")["allreduce"] == (10, 5e6)


def events_seen(release, variables):
    output = launch.run(collectives(release, variables, 2, [1 << 20])).stdout
    tallies = [dict(re.findall(r"(\w+)=(\d+)", line)) for line in re.findall(r"other profiler: .*", output)]
    assert len(tallies) == 2 and all(tally.pop("strangers") == "0" for tally in tallies)
    return [
        {key: count if key != "states" else int(count) > 0 for key, count in tally.items()}
        for tally in tallies
    ]


@pytest.mark.parametrize("events", [COLLECTIVE, GROUP | COLLECTIVE | PAIR | PROXY | STEP | KERNEL | 0xF00])
@pytest.mark.parametrize(
    ("release", "version"), [("2.26.5", 3), ("2.30.7", 3), ("2.30.7", 5)], indirect=["release"]
)
def test_a_chained_profiler_gets_what_it_would_alone(release, version, events, tmp_path):
    if release == "2.26.5":
        events &= 0xFF & ~KERNEL  # The stand-in GPU reports kernels from 2.27.
    theirs = {"NCCL_PROFILER_PLUGIN": f"libnccl-profiler-other{version}.so", "OTHER_PROFILER_EVENTS": events}
    # With kernel events, a broadcast that NCCL runs as an all-gather never ends, also with no plugin.
    theirs["NCCL_ALLGATHERV_ENABLE"] = 0
    chained = events_seen(release, launch.PLUGIN | plugin_log.logging_to(tmp_path) | theirs)
    alone = events_seen(release, launch.built_in("Socket") | theirs)
    assert chained == alone and f"stopped{COLLECTIVE}" in alone[0]
    assert (f"stopped{KERNEL}" in alone[0]) == bool(events & KERNEL)
    for totals in map(plugin_log.totals, plugin_log.logs_in(tmp_path)):
        assert totals["attributed"] == totals["sends"] > 0
