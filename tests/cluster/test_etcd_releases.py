"""The services on the oldest etcd that the manual names, and on Debian 13's."""

import signal

import pytest

from tests.cluster.hosts import TOPOLOGY, Hosts
from tests.conftest import unavailable
from tests.testbed import cluster as testbed
from tests.testbed import nccl
from tests.testbed.cluster import Cluster, wait_until


@pytest.fixture(params=testbed.ETCD_RELEASES)
def program(request):
    if not testbed.ETCD_RELEASES[request.param].exists():
        unavailable(f"etcd {request.param} is not installed; ./dev test fetches it")
    return testbed.ETCD_RELEASES[request.param]


def test_the_manual_names_the_oldest():
    assert f"etcd {next(iter(testbed.ETCD_RELEASES))} or later" in (nccl.ROOT / "docs/cluster.md").read_text()


def test_they_go_on_when_the_leader_of_three_members_is_killed(program, tmp_path):
    with Cluster(tmp_path, program=program, members=3) as cluster:
        members = cluster.etcd_members()
        cluster.require_passwords()
        hosts = Hosts(cluster)
        hosts.run(0, 2, gpus=[0])
        coordinator = cluster.coordinator(TOPOLOGY, "--effort", 0.02)
        agents = [hosts.agent(host) for host in range(4)]
        power = hosts.power("--apply", budget="1kW", interval="1s")
        wait_until(lambda: hosts.plan(0) and hosts.plan(2), coordinator.output)
        hosts.waits_for("limit", 0, 2)

        members[cluster.leader()].kill()
        hosts.run(1, 3, gpus=[0])
        wait_until(lambda: all(hosts.plan(host) for host in range(4)), coordinator.output)
        hosts.waits_for("limit", *range(4))
        power.signal(signal.SIGTERM)
        hosts.waits_for("reset", *range(4))
        agents[1].signal(signal.SIGTERM)
        wait_until(lambda: hosts.plan(0) and not hosts.plan(3), coordinator.output)


def test_more_reports_than_fit_in_a_reply_are_listed_and_caught_up_on(program, tmp_path):
    def publish(name):
        # The small ones come first, and make the next page look safe.
        for index in range(20):
            cluster.put(f"reports/0/{name}/h{index:02}", b"x" * (1 if index < 12 else 900_000))

    with Cluster(tmp_path, program=program) as cluster:
        etcd = cluster.etcd()
        publish("early")
        coordinator = cluster.coordinator(TOPOLOGY)
        coordinator.says(r"early/h\d+: is not a report", 20)

        coordinator.signal(signal.SIGSTOP)
        etcd.kill()
        cluster.etcd()
        publish("late")
        coordinator.signal(signal.SIGCONT)
        coordinator.says(r"late/h\d+: is not a report", 20)
