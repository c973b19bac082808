"""Paths under real NCCL, on routers that hash."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed import launch, nccl

PAIR = nccl.ROOT / "bench/scenarios/paths/pair.yaml"
TWO_LEAVES = launch.Fabric(200, 2, 1, (50, 50, 50))
ONE_LEAF = launch.Fabric(200, 1, 2, (50, 50, 50))


def play(release, transport, folder, around, until=(), least=1, scenario=PAIR, **settings):
    """Checks every iteration's data, and plays on `until` those metrics have reached `least`.

    Returns the log, and the highest that each metric was.
    """
    variables = {**launch.through(transport), "ECHELON_METRICS": folder, **settings}
    length = ["--iterations", 300 if until else 30, "--until", folder / "stop"]
    hosts = ["--set", "NCCL_IB_HCA==rxe{}"] if transport == "verbs" else ["--namespaces"]
    command = launch.rig(release, variables, "play", scenario, *hosts, "--check-all", *length)
    highest = {}
    with ThreadPoolExecutor(1) as pool:
        played = pool.submit(launch.run, around(command))
        while not played.done():
            text = launch.run(["find", folder, "-name", "*.prom", "-exec", "cat", "{}", "+"], None).stdout
            for name, value in re.findall(r"^echelon_(paths_opened|failovers)_total\S+ (\d+)", text, re.M):
                highest[name] = max(highest.get(name, 0), int(value))
            if 'paths="one"' in text:
                highest["one_path"] = 1
            if until and all(highest.get(name, 0) >= least for name in until):
                (folder / "stop").touch()
            time.sleep(0.1)
    return played.result().stdout + played.result().stderr, highest


@pytest.mark.parametrize("transport", ["tcp", "dpdk"])
def test_a_job_spreads_and_outlives_a_spine(release, transport, namespaces, tmp_path):
    def around(command):
        return TWO_LEAVES.around(launch.with_a_dying_spine(command, 8))

    log, counts = play(release, transport, tmp_path, around, until=["paths_opened", "failovers"])
    assert counts["paths_opened"] > 0
    assert 0 < counts["failovers"] <= log.count("has gone silent. Going on over another.")


@pytest.mark.parametrize("transport", ["tcp", "dpdk"])
def test_no_further_path_opens_under_one_switch(release, transport, namespaces, tmp_path):
    _, counts = play(release, transport, tmp_path, ONE_LEAF.around)
    assert counts["paths_opened"] == counts["failovers"] == 0


def test_a_job_that_slows_down_checks_its_paths(release, namespaces, tmp_path):
    slow_down = "tc -n h0 qdisc change dev eth0 root tbf rate 30mbit burst 32k limit 256k"

    def around(command):
        return TWO_LEAVES.around(launch.with_a_change(command, 80, slow_down))

    log, counts = play(release, "tcp", tmp_path, around, until=["one_path"], NCCL_DEBUG="INFO")
    assert "keeping to one path, to see whether further paths help the job" in log
    assert "one_path" in counts


@pytest.mark.parametrize("transport", ["tcp", "dpdk", "verbs"])
def test_a_comparison_keeps_moving_to_new_paths(release, transport, request, tmp_path):
    request.getfixturevalue("guest" if transport == "verbs" else "namespaces")
    scenario = tmp_path / "job.yaml"
    scenario.write_text("""
topology: {generate: leaf-spine, hosts: 2, nic: 200Mbps}
jobs:
  - name: a
    tasks:
      - {id: work, compute: 100ms, rank: 0}
      - {id: gradients, allreduce: 600KB, ranks: [0, 1], comm: dp, after: work}
""")

    def around(command):
        if transport == "verbs":
            return launch.in_guest(command, rate="50mbit", writable=tmp_path)
        return TWO_LEAVES.around(command)

    # Spreading opens at most one of these.
    settings = {"ECHELON_POLICY": "compare", "ECHELON_PATHS": 2}
    _, counts = play(release, transport, tmp_path, around, ["paths_opened"], 7, scenario, **settings)
    assert counts["paths_opened"] >= 7
