"""Ranks that share a GPU, and computations that overlap on a rank, are counted once."""

import json

import pytest

from tests.cli.test_commands import echelon

TWO_HOSTS = {"generate": "leaf-spine", "hosts": 2, "nic": "100Gbps"}
DESCRIBED = {
    "parallel": {"dp": 2},
    "batch": {"global": 2},
    "compute": {"forward": "100ms"},
    "gradients": {"size": "1MB"},
}
AT_REST, WORKING = 85, 351  # An A100's watts.


def scenario(folder, *jobs):
    named = [{"name": name, "iterations": 1} | job for name, job in zip("abc", jobs, strict=False)]
    (folder / "s.yaml").write_text(json.dumps({"topology": TWO_HOSTS, "jobs": named}))
    return folder / "s.yaml"


def report_on(file, *flags):
    return json.loads(echelon("sim", file, "--policy", "fair", "--json", *flags).stdout)


def computing(*seconds, start="0s"):
    tasks = [
        {"id": name, "compute": f"{time}s", "rank": 0} for name, time in zip("xyz", seconds, strict=False)
    ]
    return {"placement": ["h0"], "start": start, "tasks": tasks}


def test_two_jobs_on_the_same_gpus(tmp_path):
    job = DESCRIBED | {"placement": ["h0", "h1"], "iterations": 10}
    file = scenario(tmp_path, job, job)
    result = echelon("sim", file, "--effort", 0, "--html", tmp_path / "page.html")
    assert "2 jobs on 2 GPUs" in result.stdout
    assert "rank 0 of job 'a' and rank 0 of job 'b' share the GPU 'h0/gpu0'" in result.stderr
    report = report_on(file, "--trials", 2)
    run = report["runs"][0]
    assert 0.99 < run["gpu_busy"] <= report["ceiling"] <= 1
    assert 0.5 < run["trials"]["gpu_busy"] < 1
    assert [run["mean_power_w"], run["peak_power_w"]] == pytest.approx([2 * WORKING] * 2, rel=1e-3)
    assert [job["energy_j"] for job in run["jobs"]] == pytest.approx([run["energy_j"] / 2] * 2)
    assert "place each on its own GPU" in echelon("power", file, "--budget", "80%", status=2).stderr


@pytest.mark.parametrize(("start", "busy", "end"), [("1s", 3, 3), ("3s", 4, 5)])
def test_a_gpu_is_busy_while_any_of_its_ranks_computes(start, busy, end, tmp_path):
    run = report_on(scenario(tmp_path, computing(2), computing(2, start=start)))["runs"][0]
    assert [run["end_s"], run["gpu_busy"], run["peak_power_w"]] == pytest.approx([end, busy / end, WORKING])
    assert run["energy_j"] == pytest.approx(busy * WORKING + (end - busy) * AT_REST)


def test_computations_that_overlap_on_one_rank(tmp_path):
    report = report_on(scenario(tmp_path, computing(1, 1, 1)))
    run = report["runs"][0]
    assert [run["gpu_busy"], run["jobs"][0]["gpu_busy"], report["ceiling"]] == pytest.approx([1, 1, 1])
    assert run["mean_power_w"] == pytest.approx(WORKING)
    assert "the computations 'x' and 'y' overlap on rank 0" in " ".join(report["notes"])
    late = report_on(scenario(tmp_path, computing(1, 1, start="3s")))["runs"][0]
    assert late["gpu_busy"] == late["jobs"][0]["gpu_busy"] == pytest.approx(1 / 4)


def test_nothing_is_said_where_nothing_overlaps(tmp_path):
    assert report_on(scenario(tmp_path, computing(1), computing(1) | {"placement": ["h1"]}))["notes"] == []
