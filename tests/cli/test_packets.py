"""The packet model through the commands, and as the guard of the plugin's data path at 100 to 800 Gbit/s."""

import csv
import json

import pytest

from bench import fabric
from bench.random_fabrics import fabric_case
from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import written

IN_PACKETS = ["--network", "packet"]
PAIR = """topology:
  generate: leaf-spine
  hosts: 2
  nic: 100Gbps
  fabric:
    {}
jobs: [{{name: j, tasks: [{{id: s, send: 10MB, ranks: [0, 1]}}]}}]
"""


def report_of(*arguments):
    return json.loads(echelon(*arguments, "--json").stdout)


@pytest.mark.parametrize("seed", [3, 4, 7, 10, 17, 19])
def test_default_settings_keep_nccls_speed_and_nearly_reach_spraying(seed):
    """These are simulated times, which are the same on every machine."""
    gains = fabric.gains_in(fabric_case(seed), {fabric.SPRAYING: fabric.PEERS[fabric.SPRAYING]})
    assert all(gains.over[peer] >= aim for peer, aim in fabric.AIMS.items()), gains.over


@pytest.mark.parametrize("seed", [9045, 9066])
def test_an_all_to_all_between_sites_keeps_nccls_speed_from_the_start(seed):
    gains = fabric.gains_in(fabric_case(seed), {})
    assert min(gains.while_learning, gains.over[fabric.AS_IT_COMES]) >= 0.98, gains


def test_all_reduces_between_sites_still_avoid_collisions(tmp_path):
    sites = {"count": 2, "rate": "800Gbps", "latency": "250us"}
    topology = {"generate": "leaf-spine", "hosts": 16, "hosts_per_leaf": 4, "nic": "100Gbps", "sites": sites}
    tasks = [{"id": f"a{r}", "allreduce": "64MB", "ranks": [r, r + 8], "comm": f"c{r}"} for r in range(8)]
    scenario = {"topology": topology, "jobs": [{"name": "j", "iterations": 4, "tasks": tasks}]}
    file = written(tmp_path / "s.yaml", json.dumps(scenario))
    report = report_of("sim", file, *IN_PACKETS, "--warm-up", 20, "--policy", "learned")
    assert report["runs"][-1]["gain"] > 1.1


def test_the_plugin_opens_paths_during_the_warm_up_and_ends_the_marks():
    report = report_of("sim", EXAMPLES / "packets.yaml", *IN_PACKETS, "--policy", "fair,learned")
    fair, learned = report["runs"]
    assert report["network"] == "packet"
    assert learned["gain"] > 1.1
    assert learned["jobs"][0]["iteration_s"] < learned["jobs"][0]["warm_up_iteration_s"]
    assert fair["congestion"]["drops"] == learned["congestion"]["drops"] == 0


def test_every_policy_runs_and_the_output_repeats(tmp_path):
    tasks = [{"id": f"s{to}", "send": f"{to}0MB", "ranks": [0, to], "comm": f"c{to}"} for to in (1, 2)]
    file = written(tmp_path / "s.yaml", json.dumps({"jobs": [{"name": "j", "tasks": tasks}]}))
    command = ["sim", file, *IN_PACKETS, "--policy", "all,learned", "--classes", 2, "--warm-up", 2]
    report = report_of(*command)
    assert report == report_of(*command)
    assert all(run["end_s"] == pytest.approx(30e6 / 25e9, rel=0.03) for run in report["runs"])


def test_a_trace_and_a_sweep_of_sizes_take_about_what_flows_take(tmp_path):
    replay = ["replay", EXAMPLES / "traces/pipeline.txt", "--policy", "fair"]
    replay += [
        "--topology",
        written(
            tmp_path / "t.yaml", "{generate: leaf-spine, nic: 100Gbps, fabric: {congestion_control: none}}"
        ),
    ]
    flows, packets = (report_of(*replay, *flags)["runs"][0]["end_s"] for flags in ([], IN_PACKETS))
    assert packets != flows and packets == pytest.approx(flows, rel=0.05)
    bench = ["bench", "allgather", "--simulate", "leaf-spine", "--ranks", 8, "-b", "256M", "-e", "256M"]
    flows, packets = (report_of(*bench, *flags)["rows"][0]["time_us"] for flags in ([], IN_PACKETS))
    assert packets != flows and packets == pytest.approx(flows, rel=0.01)


def test_perfetto_has_counters_that_add_up_to_the_reports(tmp_path):
    file = written(
        tmp_path / "s.yaml", PAIR.format("faults: [{between: [h1, leaf0], loss: 0.5%}]\n    timeout: 100us")
    )
    report = report_of("sim", file, *IN_PACKETS, "--policy", "fair", "--perfetto", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    drops = sum(event["args"].get("drops", 0) for event in events if event["ph"] == "C")
    assert drops == report["runs"][0]["congestion"]["drops"] > 0


def test_the_flow_model_has_a_link_that_stays_slow_and_names_what_it_leaves_out(tmp_path):
    slow = written(tmp_path / "slow.yaml", PAIR.format("faults: [{between: [h0, leaf0], speed: 50%}]"))
    assert report_of("sim", slow)["runs"][0]["end_s"] == pytest.approx(10e6 / 6.25e9)
    assert echelon("sim", slow).stderr == ""
    assert report_of("plan", slow)["jobs"][0]["uncontended_iteration_s"] == pytest.approx(10e6 / 6.25e9)
    assert report_of("power", slow)["jobs"][0]["iteration_s"] == pytest.approx(10e6 / 6.25e9)
    late = written(
        tmp_path / "late.yaml", PAIR.format("faults: [{between: [h0, leaf0], at: 1ms, speed: 50%}]")
    )
    assert "are left out" in echelon("sim", late).stderr
    assert echelon("sim", late, *IN_PACKETS).stderr == ""


def test_an_export_has_the_reports_times_though_the_network_rests_between_transfers(tmp_path):
    tasks = [
        {"id": "c", "compute": "60ms", "rank": 0},
        {"id": "s", "send": "25MB", "ranks": [0, 1], "after": "c"},
    ]
    file = written(
        tmp_path / "s.yaml", json.dumps({"jobs": [{"name": "j", "iterations": 6, "tasks": tasks}]})
    )
    flags = ["--policy", "learned", "--topology", "leaf-spine", "--csv", tmp_path / "t.csv"]
    report = report_of("sim", file, *IN_PACKETS, *flags)
    with (tmp_path / "t.csv").open() as rows:
        assert max(float(row["end_s"]) for row in csv.DictReader(rows)) == pytest.approx(
            report["runs"][0]["end_s"]
        )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("congestion_contrl: none", "did you mean 'congestion_control'"),
        ("mtu: 1", "from 256 to 16384 bytes"),
        ("ecn: {min: 1MB, max: 1kB}", "'max' is below 'min'"),
        ("proxy: {pause: 1s}", "shorter than 'pause_every'"),
        ("proxy: {period: 0}", "must be from"),
        ("faults: [{between: [h0, h1], down: true}]", "no link joins 'h0' and 'h1'"),
        ("faults: [{between: [h0, leaf0], at: 1ms}]", "needs 'speed', 'loss' or 'down'"),
        ("faults: [{between: [h0, leaf0], at: 2ms, until: 1ms, down: true}]", "later than 'at'"),
    ],
)
def test_a_mistake_in_the_fabric_is_named_with_its_line(tmp_path, keys, cause):
    file = written(tmp_path / "s.yaml", PAIR.format(keys))
    message = echelon("sim", file, *IN_PACKETS, status=2).stderr
    assert f"{file}:6:" in message and cause in message


def test_what_packets_cannot_do_is_refused_at_once(tmp_path):
    file = written(tmp_path / "s.yaml", PAIR.format("mtu: 4096").replace("10MB", "900TB"))
    assert "above the packet model's limit" in echelon("sim", file, *IN_PACKETS, status=2).stderr
    assert "--network flow" in echelon("sim", file, *IN_PACKETS, "--enforce", "ideal", status=2).stderr
    assert "--network packet" in echelon("sim", file, "--warm-up", 1, status=2).stderr
