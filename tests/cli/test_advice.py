"""The verdict on the default deployment, and what it says would help."""

import json
import random

import pytest

from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import written

SEEDS = range(6)


def report_on(folder, scenario, *flags):
    file = written(folder / "s.yaml", json.dumps(scenario))
    report = json.loads(echelon("sim", file, "--json", "--effort", 0.05, *flags).stdout)
    gains = [one["gain"] for one in report["advice"]]
    assert gains == sorted(gains, reverse=True)
    return report


def racks(leaves, each, uplink):
    """One spine, so that nothing collides."""
    links = [
        {"between": [f"h{host}", f"leaf{host // each}"], "rate": "100G"} for host in range(leaves * each)
    ]
    links += [{"between": [f"leaf{leaf}", "spine"], "rate": uplink} for leaf in range(leaves)]
    switches = ["spine", *(f"leaf{leaf}" for leaf in range(leaves))]
    return {"hosts": [f"h{host}" for host in range(leaves * each)], "switches": switches, "links": links}


def healthy_job(chance, ranks, **more):
    """Its all-reduces just hide behind its backward pass."""
    forward = chance.choice([50, 100, 200])
    size = int(12.5e6 * forward * chance.uniform(0.75, 0.9))
    sizes = {"compute": {"forward": f"{forward}ms"}, "gradients": {"size": size, "bucket": size // 32}}
    return {"name": "j", "parallel": {"dp": ranks}, "batch": {"global": ranks}} | sizes | more


@pytest.mark.parametrize("seed", SEEDS)
def test_a_healthy_job_has_no_fault_to_mend(seed, tmp_path):
    report = report_on(
        tmp_path, {"topology": racks(4, 4, "400G"), "jobs": [healthy_job(random.Random(seed), 16)]}
    )
    assert report["verdict"].startswith("Nothing to gain")
    assert {one["kind"] for one in report["advice"]} <= {"bandwidth"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slow_rank_is_named(seed, tmp_path):
    chance = random.Random(seed)
    rank, slowdown = chance.randrange(16), chance.uniform(0.15, 0.6)
    job = healthy_job(chance, 16, stragglers=[{"rank": rank, "slowdown": slowdown}])
    report = report_on(tmp_path, {"topology": racks(4, 4, "400G"), "jobs": [job]})
    first = report["advice"][0]
    assert f"slow rank {rank} of job 'j' on h{rank}" in first["change"]
    assert first["gain"] == pytest.approx(1 + slowdown, rel=0.03)
    assert first["change"] in report["verdict"] and "Nothing to gain" not in report["verdict"]


def test_a_rank_whose_tasks_take_longer_is_named(tmp_path):
    tasks = [{"id": f"c{rank}", "compute": "2s" if rank == 2 else "1s", "rank": rank} for rank in range(4)]
    tasks.append(
        {"id": "r", "allreduce": "1MB", "ranks": [0, 1, 2, 3], "after": [task["id"] for task in tasks]}
    )
    first = report_on(tmp_path, {"jobs": [{"name": "j", "tasks": tasks}]})["advice"][0]
    assert "slow rank 2 " in first["change"] and first["gain"] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_thin_link_is_named(seed, tmp_path):
    chance = random.Random(seed)
    topology = racks(4, 4, "400G")
    link = chance.choice(topology["links"])
    link["rate"] = f"{chance.choice([10, 25, 40, 50])}G"
    first = report_on(tmp_path, {"topology": topology, "jobs": [healthy_job(chance, 16)]})["advice"][0]
    assert "slow link between {} and {} ".format(*link["between"]) in first["change"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_bad_placement_is_named(seed, tmp_path):
    chance = random.Random(seed)
    job = healthy_job(chance, 16, placement=[f"h{host}" for host in chance.sample(range(16), 16)])
    assert (
        report_on(tmp_path, {"topology": racks(4, 4, "100G"), "jobs": [job]})["advice"][0]["kind"]
        == "placement"
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("paths", "kind"), [("auto", "paths"), (1, "spraying")])
def test_hash_collisions_are_named(seed, paths, kind, tmp_path):
    host = {"gpus": 8, "nics": 8, "nvlink": "300GB/s"}
    topology = {"generate": "leaf-spine", "host": host, "nic": "100G", "hosts_per_leaf": 1}
    job = healthy_job(random.Random(seed), 8, parallel={"dp": 8, "tp": 8}, activation=0)
    report = report_on(tmp_path, {"topology": topology, "jobs": [job]}, "--seed", seed, "--paths", paths)
    assert report["advice"][0]["kind"] == kind and "hash collisions" in report["advice"][0]["change"]
    default = report["deployment"]
    assert default["least_gain"] <= default["gain"] <= default["most_gain"]
    assert (default["gain"] > 1.3) == (paths == "auto")


def test_the_link_between_sites_and_the_order_of_ranks(tmp_path):
    topology = {
        "generate": "leaf-spine",
        "nic": "100G",
        "sites": {"count": 2, "rate": "20G", "latency": "100us"},
    }
    job = healthy_job(random.Random(1), 8, parallel={"dp": 4, "pp": 2, "order": "pp-dp"}, activation="1MB")
    advice = report_on(tmp_path, {"topology": topology, "jobs": [job]})["advice"]
    assert [one["kind"] for one in advice[:2]] == ["rank_order", "slow_link"]
    assert "between site0 and site1" in advice[1]["change"]
    job["parallel"]["order"] = advice[0]["change"].split(" to ")[1].split()[0]
    ends = [
        report_on(tmp_path, {"topology": topology, "jobs": [one]})["runs"][0]["end_s"]
        for one in (job, job | {"parallel": job["parallel"] | {"order": "pp-dp"}})
    ]
    assert ends[1] / ends[0] == pytest.approx(advice[0]["gain"], rel=0.01)


def test_a_second_fsdp_communicator(tmp_path):
    topology = {"generate": "leaf-spine", "nic": {"rate": "100G", "latency": "1ms"}}
    job = {
        "name": "j",
        "layers": 8,
        "parallel": {"dp": 8, "zero": 3},
        "batch": {"global": 8},
        "compute": {"forward": "50ms"},
        "gradients": {"size": "8MB"},
    }
    report = report_on(tmp_path, {"topology": topology, "jobs": [job]})
    assert report["advice"][0]["kind"] == "fsdp_communicator"
    job["parallel"]["fsdp_communicators"] = 2
    end = report_on(tmp_path, {"topology": topology, "jobs": [job]})["runs"][0]["end_s"]
    assert report["runs"][0]["end_s"] / end == pytest.approx(report["advice"][0]["gain"], rel=0.01)


def test_jobs_that_share_a_link_are_offered_time_slots_and_switch_priorities():
    file = EXAMPLES.parent / "bench/scenarios/two-equal-jobs.yaml"
    report = json.loads(echelon("sim", file, "--json", "--effort", 0.3).stdout)
    assert {"time_slots", "switch_priorities"} <= {one["kind"] for one in report["advice"]}
    assert report["deployment"]["gain"] == pytest.approx(1, abs=0.005)


def test_a_lone_operation_is_not_searched(tmp_path):
    task = {"id": "x", "alltoall": "1GB", "ranks": list(range(32))}
    report = report_on(
        tmp_path, {"topology": "leaf-spine", "jobs": [{"name": "j", "tasks": [task]}]}, "--paths", 1
    )
    assert report["runs"][1]["gain"] == 1 and "plan" not in {one["kind"] for one in report["advice"]}
