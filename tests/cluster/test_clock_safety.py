"""Whose clocks an agent limits, on whose word, and for how long."""

import json
import os

import pytest

from tests.cluster.hosts import JOB_A, TOPOLOGY, Hosts, uuid_of
from tests.testbed import nccl
from tests.testbed.cluster import Cluster, wait_until

FORMATS = nccl.ROOT / "tests/formats"
ORDER = (FORMATS / "power-clocks-v2.json").read_bytes().replace(b"1000/gpt", JOB_A.encode())


@pytest.fixture
def site(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.etcd()
        cluster.require_passwords()
        yield Hosts(cluster)


def readings(site, host):
    stored = site.cluster.get(f"power/readings/h{host}")
    return json.loads(stored)["gpus"] if stored else []


def a_long_lease(site):
    return site.cluster.call("lease/grant", {"TTL": 3600})["ID"]


def renew_until(site, lease, condition):
    """Plays the controller."""
    wait_until(lambda: site.cluster.put("power/heartbeat", b"", lease) or condition())


def test_only_a_jobs_own_gpus_are_slowed_and_only_while_it_has_them(site):
    site.run(0, gpus=[6, 7])
    site.run(1, gpus=[200])  # As a MIG instance's UUID, it is that of no whole GPU.
    site.report(0).with_suffix(".iteration").write_text("2.5\n")
    site.agent(0, STANDIN_GPUS=8), site.agent(1)
    wait_until(lambda: readings(site, 1) and any(gpu["job"] for gpu in readings(site, 0)))
    used = [(gpu["gpu"], gpu["iteration_s"]) for gpu in readings(site, 0) if gpu["job"]]
    assert used == [(uuid_of(6), 2.5), (uuid_of(7), 2.5)]

    site.power("--apply", budget="3300W", interval="3600s")  # So it gives one order, and no more.
    wait_until(lambda: len(site.changes(0)) == 2)
    assert (site.cluster.folder / "state0").read_text().split()[2:] == [uuid_of(6), uuid_of(7)]
    site.report(0).unlink()
    wait_until(lambda: len(site.changes(0)) == 4)
    assert [" ".join(row[:2]) for row in site.clock_log(0)] == ["limit 6", "limit 7", "reset 6", "reset 7"]
    assert site.changes(1) == []


def test_a_gpu_that_another_user_computes_on_is_no_jobs(site):
    site.run(0, 1, gpus=[0])
    if os.geteuid() == 0:
        os.chown(site.report(0), 1234, 1234)
    agent = site.agent(0, STANDIN_PROCESS=1)
    site.agent(1, STANDIN_PROCESS=os.getpid())
    agent.says("has 1 rank here")
    wait_until(lambda: readings(site, 0) and any(gpu["job"] for gpu in readings(site, 1)))
    assert [gpu["job"] for gpu in readings(site, 0)] == [""]


def test_the_coordinator_is_told_a_gpus_number_on_its_host(site):
    site.run(0, gpus=[6])
    site.agent(0, STANDIN_GPUS=8)
    site.cluster.coordinator(TOPOLOGY).says("rank 0 is on GPU 6 of 'h0', to which the topology gives only 1")


def test_an_order_lasts_only_while_it_is_renewed(site):
    site.run(0, gpus=[0])
    lease = a_long_lease(site)
    site.cluster.put("power/heartbeat", b"", lease)
    site.cluster.put("power/clocks/h0", ORDER)
    agent = site.agent(0)
    renew_until(site, lease, lambda: "is not from the `echelon power --apply`" in agent.output())
    assert site.changes(0) == []

    site.cluster.put("power/clocks/h0", ORDER, lease)
    renew_until(site, lease, lambda: site.changes(0))
    site.waits_for("reset", 0)
    assert site.clock_log(0) == [["limit", "0", "1050"], ["reset", "0", "1400"]]
    assert site.cluster.get("power/clocks/h0") == ORDER

    site.cluster.put("power/clocks/h0", ORDER.replace(b"0.75", b"0.01"), lease)
    agent.says("is refused: its 'pace' is out of range")


def test_an_etcd_that_asks_for_no_password_sets_no_clock(site):
    site.run(0, 1, gpus=[0])
    logged_in = site.agent(0)
    site.power("--apply", budget="200W")
    site.waits_for("limit", 0)
    site.cluster.admit_anyone()
    logged_in.says("etcd lets clients write without a password")
    site.waits_for("reset", 0)

    anonymous = site.agent(1)
    anonymous.says("etcd lets clients write without a password")
    lease = a_long_lease(site)
    site.cluster.put("power/clocks/h1", ORDER.replace(b"/a", b"/b"), lease)
    seen = set()

    def has_looked_often():
        seen.add(site.cluster.entry("power/readings/h1").get("mod_revision"))
        return len(seen) > 4

    renew_until(site, lease, has_looked_often)
    assert site.changes(1) == [] and not readings(site, 1)[0]["settable"]


def test_a_controller_whose_write_is_fenced_off_says_so(site):
    site.run(0, gpus=[0])
    site.agent(0)
    power = site.power("--apply", budget="200W", interval="1s")
    power.says("set to")
    election = {"key": b"/echelon/v1/power/election/", "range_end": b"/echelon/v1/power/election0"}
    site.cluster.call("kv/deleterange", election)
    power.says(r"(?s)is no longer in charge.*set to")


@pytest.mark.parametrize(("sample", "gpu"), [("locked-gpus-v1.txt", "0"), ("locked-gpus-v2.txt", "5")])
def test_a_stored_list_of_locked_gpus_is_released(site, sample, gpu):
    state = site.cluster.folder / "state0"
    state.write_bytes(b"\xef\xbb\xbf" + (FORMATS / sample).read_bytes().replace(b"\n", b"\r\n"))
    site.agent(0, STANDIN_GPUS=8).says("agent for host")
    assert site.clock_log(0) == [["reset", gpu, "1400"]]
    assert state.read_text() == "echelon-locked-gpus 2\n"
