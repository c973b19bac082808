"""`echelon power --live` through a real etcd and real agents, on stand-in GPUs that draw 400 W at most."""

import json
import re
import signal
import statistics

import pytest

from tests.cluster.hosts import Hosts
from tests.testbed import nccl
from tests.testbed.cluster import Cluster, wait_until


@pytest.fixture
def site(tmp_path):
    with Cluster(tmp_path) as cluster:
        hosts = Hosts(cluster)
        hosts.etcd = cluster.etcd()
        cluster.require_passwords()
        hosts.run(0, 1, gpus=[0])
        yield hosts


def test_it_only_advises_unless_both_ends_agree(site):
    site.agent(0)
    site.agent(1, "--power")
    site.power().says(r"draw 800 W of 600 W.\n.*advised [3-8]\d%", 2)
    assert site.changes(0) == []
    site.power("--apply").says("is left alone")
    site.waits_for("limit", 0)
    assert site.changes(1) == []


def test_it_keeps_the_budget_and_a_second_stands_by(site):
    site.agent(0), site.agent(1)
    # So soon after an order, the readings are still from before it.
    power = site.power("--apply", "--json", interval="1s")

    def steps():
        return [json.loads(line) for line in re.findall(r"^{.*}$", power.output(), re.M)]

    def has_settled():
        return [step["power_w"] for step in steps()[-3:]] == pytest.approx([600] * 3, rel=0.03)

    wait_until(has_settled, power.output)
    # The first order guesses a pace of 0.75 where 0.82 is right. Old readings must not push it further down.
    for step in filter(lambda step: step["jobs"], steps()):
        assert statistics.mean(job["pace"] for job in step["jobs"]) > 0.72, power.output()
    site.power("--apply").says("standing by")


def test_clocks_are_restored_whoever_ends(site):
    budget = "450W"  # One GPU at full speed draws 400 W, so slowing only the other cannot keep it.
    agents = [site.agent(0), site.agent(1)]
    for ending in (signal.SIGTERM, signal.SIGKILL):
        power = site.power("--apply", budget=budget)
        site.waits_for("limit", 0, 1)
        power.signal(ending)
        site.waits_for("reset", 0, 1)

    site.power("--apply", budget=budget)
    site.waits_for("limit", 0, 1)
    agents[0].signal(signal.SIGTERM)
    assert agents[0].wait() == 0 and site.changes(0)[-1] == "reset"
    agents[0] = site.agent(0)
    site.waits_for("limit", 0, 1)
    agents[1].kill()
    site.etcd.kill()
    assert site.changes(1)[-1] == "limit"
    site.agent(1)
    site.waits_for("reset", 0, 1)


def test_stored_readings_are_understood_and_others_refused(site):
    site.cluster.put("power/readings/far", (nccl.ROOT / "tests/formats/power-readings-v2.json").read_bytes())
    site.cluster.put("power/readings/bad", b"[" * 9000)
    power = site.power()
    power.says("host bad: its readings are left out")
    power.says("job 1000/gpt on 1 GPU")
