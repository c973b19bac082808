"""Jobs that queue for GPUs, iterations that are shortened, and sweeps over any key."""

import json
import random

import pytest

from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import written

HOUR = 3600


def sim(folder, scenario, *flags):
    return json.loads(
        echelon("sim", written(folder / "s.yaml", json.dumps(scenario)), "--json", *flags).stdout
    )


def cluster(hosts, **more):
    return {"generate": "leaf-spine", "hosts": hosts, "nic": "100G", "routing": "spraying"} | more


def job(name, ranks, hours, start="0h", **more):
    """An iteration takes a second, and sends nothing."""
    sizes = {"compute": {"forward": "1s", "backward": 0}, "gradients": {"size": 0}}
    return (
        {
            "name": name,
            "parallel": {"dp": ranks},
            "batch": {"global": ranks},
            "iterations": hours * HOUR,
            "start": start,
        }
        | sizes
        | more
    )


def hours_of(report):
    return [
        tuple(one[key] and one[key] / HOUR for key in ("start_s", "finish_s"))
        for one in report["runs"][0]["jobs"]
    ]


QUEUE = [job("a", 3, 2), job("b", 4, 1, "1h"), job("c", 1, 3, "1.5h"), job("d", 4, 24, "2d")]


def test_jobs_wait_for_gpus_and_give_them_back(tmp_path):
    report = sim(tmp_path, {"topology": cluster(4), "jobs": QUEUE})
    assert hours_of(report) == [(0, 2), (2, 3), (3, 6), (48, 72)]
    completion = report["runs"][0]["completion"]
    assert (completion["mean_s"], completion["mean_wait_s"]) == (32.5 / 4 * HOUR, 2.5 / 4 * HOUR)


def test_backfill_lets_a_small_job_pass_and_a_horizon_cuts_the_run(tmp_path):
    report = sim(tmp_path, {"topology": cluster(4), "queue": "backfill", "horizon": "2.5d", "jobs": QUEUE})
    assert hours_of(report) == [(0, 2), (4.5, 5.5), (1.5, 4.5), (48, None)]
    assert report["runs"][0]["jobs"][3]["iterations"] == 12 * HOUR


def test_jobs_that_all_fit_have_starts_and_finishes_too(tmp_path):
    jobs = [job("a", 2, 0, "3s", iterations=5), job("b", 2, 0, iterations=50)]
    first, second = sim(tmp_path, {"topology": cluster(4), "horizon": "20s", "jobs": jobs})["runs"][0]["jobs"]
    assert (first["start_s"], first["finish_s"], second["start_s"], second["finish_s"]) == (3, 8, 0, None)


def test_a_horizon_of_months_is_a_stream(tmp_path):
    endless = job("a", 2, 1) | {"iterations": None}
    assert (
        sim(tmp_path, {"horizon": "90d", "jobs": [endless]})["runs"][0]["jobs"][0]["iterations"]
        == 90 * 24 * HOUR
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_keeps_the_pace_of_the_whole_simulation(seed, tmp_path):
    chance = random.Random(seed)
    jobs = [
        job(
            f"j{number}",
            2,
            0,
            f"{chance.uniform(0, 20):.3f}s",
            iterations=chance.randint(100, 300),
            placement=[f"h{number}", f"h{number + 4}"],
            compute={"forward": f"{chance.randint(30, 90)}ms"},
            gradients={"size": f"{chance.randint(500, 2000)}MB"},
        )
        for number in range(4)
    ]
    scenario = {"topology": cluster(8, hosts_per_leaf=4, oversubscription=4), "jobs": jobs}
    whole, stream = (
        sim(tmp_path, scenario | more, "--policy", "fair")["runs"][0]["jobs"]
        for more in ({}, {"queue": "fifo"})
    )
    for exact, streamed in zip(whole, stream, strict=True):
        assert exact["iteration_s"] > 1.1 * exact["uncontended_iteration_s"]
        assert streamed["iteration_s"] == pytest.approx(exact["iteration_s"], rel=0.08)


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"jobs": [*QUEUE, job("huge", 5, 1)]}, [], "job 'huge' has 5 ranks"),
        ({"jobs": [*QUEUE, job("e", 1, 1) | {"iterations": None}]}, [], "needs 'iterations'"),
        ({"queue": "lifo"}, [], "did you mean 'fifo'"),
        ({}, ["--trials", 2], "is a stream of jobs"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(change, flags, cause, tmp_path):
    file = written(tmp_path / "s.yaml", json.dumps({"topology": cluster(4), "jobs": QUEUE} | change))
    assert cause in echelon("sim", file, *flags, status=2).stderr


@pytest.mark.parametrize(
    "layout",
    [
        {"parallel": {"pp": 4, "dp": 8, "zero": 2}, "stragglers": [{"rank": 13, "slowdown": "30%"}]},
        {
            "parallel": {"pp": 4, "dp": 8, "zero": 1},
            "schedule": "interleaved",
            "overlap": {"parameters": True},
        },
        {"parallel": {"pp": 4, "dp": 8, "ep": 8}, "schedule": "dualpipe"},
        {"parallel": {"pp": 4, "dp": 8, "ep": 4}, "schedule": "dualpipe-v"},
        {"parallel": {"pp": 2, "dp": 8, "ep": 8}, "overlap": {"ep": True}},
        {"parallel": {"pp": 4, "dp": 8}, "schedule": "zero-bubble"},
        {"parallel": {"dp": 8, "zero": 3}},
    ],
)
def test_a_shortened_iteration_is_like_the_whole_one(layout, tmp_path):
    sizes = {
        "layers": 16,
        "compute": {"forward": "10ms"},
        "activation": "40MB",
        "alltoall": "10MB",
        "gradients": {"size": "150MB"},
    }
    by_layer = "ep" in layout["parallel"] or layout["parallel"].get("zero") == 3
    scenario = {
        "topology": cluster(32),
        "jobs": [{"name": "j", "batch": {"global": 8 * (900 if by_layer else 2400)}} | sizes | layout],
    }
    short, whole = (sim(tmp_path, scenario, "--policy", "fair", *flags) for flags in ([], ["--exact"]))
    assert "micro-batches are simulated" in short["notes"][0] and whole["notes"] == []
    ours, exact = (report["runs"][0] for report in (short, whole))
    for key in ("end_s", "gpu_busy", "energy_j"):
        assert ours[key] == pytest.approx(exact[key], rel=0.01)
    assert ours["links"][0]["bytes"] == pytest.approx(exact["links"][0]["bytes"], rel=1e-3)
    for part in ("compute_s", "overlapped_s", "exposed_s", "idle_s", "uncontended_iteration_s"):
        assert ours["jobs"][0][part] == pytest.approx(exact["jobs"][0][part], abs=0.03 * exact["end_s"])


def test_a_sweep_takes_any_key(tmp_path):
    (tmp_path / "s.yaml").write_text("""
topology: leaf-spine
jobs:
  - {name: a, iterations: 1, parallel: {dp: 2}, batch: {global: 2},
     compute: &same {forward: 1s}, gradients: {size: 12.5GB}}
  - {name: b, iterations: 1, parallel: {dp: 2}, batch: {global: 2},
     compute: *same, gradients: {size: 0}}""")
    flags = [
        "--policy",
        "fair",
        "--sweep",
        "topology.nic.rate=100G,50G",
        "--sweep",
        "jobs.A.compute.forward=1s,2s,soon",
    ]
    report = json.loads(echelon("sim", tmp_path / "s.yaml", "--json", *flags).stdout)
    finishes = [one["finish_s"] for point in report["points"] for one in point["runs"][0]["jobs"]]
    assert finishes == pytest.approx([4, 3, 7, 3, 5, 3, 8, 3], rel=1e-4)
    assert report["points"][3]["values"] == {"topology.nic.rate": "50G", "jobs.a.compute.forward": "2s"}
    assert ["is not a time" in one["reason"] for one in report["impossible"]] == [True, True]
    assert "50G" in echelon("sim", tmp_path / "s.yaml", *flags).stdout
    assert (
        "did you mean 'jitter'"
        in echelon("sim", tmp_path / "s.yaml", "--sweep", "hardware.jiter=1%", status=2).stderr
    )


def test_the_shipped_stream_can_be_swept():
    flags = ["--json", "--policy", "fair", "--sweep", "topology.hosts=8,16"]
    small, large = json.loads(echelon("sim", EXAMPLES / "streams/six-jobs.yaml", *flags).stdout)["points"]
    assert large["runs"][0]["completion"]["mean_wait_s"] < small["runs"][0]["completion"]["mean_wait_s"]
