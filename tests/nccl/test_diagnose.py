"""Under released NCCL, on hosts with two GPUs: faults are named, and a run compares itself."""

import json
import re

import pytest

from bench.diagnose import diagnosed
from bench.planted_faults import planted
from tests.cli.test_commands import echelon
from tests.nccl.test_real_nccl import collectives
from tests.support import plugin_log
from tests.testbed import launch


@pytest.mark.parametrize(("seed", "room"), [(1, "64MB"), (2, "300")])
def test_a_rank_that_skips_a_collective_is_named_also_when_the_recording_is_full(
    seed, room, release, namespaces, tmp_path
):
    case = planted(seed, "stuck", release, tmp_path)
    case.command[1:1] = [f"ECHELON_RECORD_MAX={room}"]
    findings = diagnosed(case, tmp_path)
    assert case.is_found_in(findings), findings
    assert any((tmp_path / "recording").glob("*.tail")) == (room == "300")


def test_a_finished_jobs_ranks_and_links_are_all_compared(release, namespaces, tmp_path):
    launch.run(planted(2, "", release, tmp_path).command)
    report = json.loads(echelon("diagnose", tmp_path / "recording", "--json").stdout)
    assert all(finding["kind"] != "stuck" for finding in report["findings"])
    assert [(job["ranks"], job["ranks_compared"]) for job in report["jobs"]] == [(8, 8)]
    assert report["jobs"][0]["pairs_compared"] >= 8


def test_a_comparison_alternates_on_both_ranks_and_ends_with_its_gain(release, tmp_path):
    scenario = tmp_path / "job.yaml"
    scenario.write_text("""
jobs:
  - name: a
    tasks:
      - {id: work, compute: 80ms, rank: 0}
      - {id: first, allreduce: 200KB, ranks: [0, 1], comm: dp, after: work}
      - {id: second, allreduce: 300KB, ranks: [0, 1], comm: dp}
""")
    variables = launch.through("tcp") | plugin_log.logging_to(tmp_path) | {"ECHELON_POLICY": "compare"}
    launch.run(launch.rig(release, variables, "play", scenario, "--iterations", 70))
    for log in plugin_log.logs_in(tmp_path):
        last = [line for line in log.splitlines() if "NET/Echelon: " in line][-1]
        found = re.search(r"the gain is ([\d.]+)x \(95% interval: ([\d.]+)x to ([\d.]+)x\)", last)
        assert found, last
        assert float(found[2]) <= float(found[1]) <= float(found[3])


@pytest.mark.parametrize("release", ["2.30.7", "2.32.3"], indirect=True)
def test_a_recorded_job_ends_after_its_broadcasts(release, tmp_path):
    variables = launch.through("tcp") | {"ECHELON_RECORD": tmp_path}
    launch.run([*collectives(release, variables, 2, [4, 100_000]), "--timeout", "120"])
    assert json.loads(echelon("diagnose", tmp_path, "--json").stdout)["jobs"][0]["ranks"] == 2
