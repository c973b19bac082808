import contextlib
import json
import os
import pty
import subprocess

import pytest

from bench import policies
from tests.cli.test_commands import COLLECTIVES, EXAMPLES, echelon
from tests.testbed import launch, nccl

EXPECTED = policies.expected()


def sim(scenario, *flags):
    return json.loads(echelon("sim", scenario, "--json", "--no-advice", *flags).stdout)


def runs(scenario, *flags):
    return {run["policy"]: run for run in sim(scenario, *flags)["runs"]}


@pytest.mark.parametrize("enforce", ["ideal", "plugin"])
def test_the_papers_example(enforce):
    results = runs(
        EXAMPLES / "paper-figure2.yaml", "--policy", "fair,coflow,echelon-paper,echelon", "--enforce", enforce
    )
    assert [run["end_s"] for run in results.values()] == pytest.approx([8.5, 10, 8, 8])


@pytest.mark.parametrize("scenario", EXPECTED)
def test_fixed_rules_match_the_reference_model(scenario):
    result = sim(policies.file_of(scenario), "--policy", "fair,fifo,static", "--enforce", "ideal")
    for run in result["runs"]:
        assert run["gpu_busy"] == pytest.approx(EXPECTED[scenario][run["policy"]], rel=0.01)
    assert (
        EXPECTED[scenario]["best_known"] - 1e-4 <= result["ceiling"] <= EXPECTED[scenario]["ceiling"] + 1e-3
    )


@pytest.mark.parametrize("scenario", EXPECTED)
def test_the_search_reaches_the_best_known_order(scenario):
    run = runs(policies.file_of(scenario), "--policy", "echelon", "--enforce", "ideal")["echelon"]
    assert run["gpu_busy"] >= 0.99 * EXPECTED[scenario]["best_known"]
    assert min(job["gain"] for job in run["jobs"]) >= 0.9


@pytest.mark.parametrize("scenario", ["testbed-pipeline", "two-equal-jobs"])
def test_senders_alone_gain_with_no_switch_priorities(scenario):
    run = runs(policies.file_of(scenario), "--classes", 1, "--trials", 4)["echelon"]
    assert 1.15 <= run["gain"] <= run["ideal"]["gain"]
    assert run["trials"]["gain"] > 1.1


@pytest.mark.parametrize("scenario", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_runs_under_every_policy(scenario):
    flags = [
        "--policy",
        "all",
        "--effort",
        0.02,
        "--jitter",
        "2%",
        "--window",
        "4MiB",
        "--overlap-slowdown",
        "5%",
    ]
    result = sim(scenario, *flags)
    assert result == sim(scenario, *flags)
    assert len(result["runs"]) == 8
    for run in result["runs"]:
        for job in run["jobs"]:
            parts = [job[f"{part}_s"] for part in ("compute", "overlapped", "exposed", "idle")]
            assert sum(parts) == pytest.approx(job["iteration_s"])
        assert all(0 < link["utilisation"] <= 1 + 1e-9 for link in run["links"])


@pytest.mark.parametrize("enforce", ["ideal", "plugin"])
def test_a_rule_orders_the_simulator(tmp_path, enforce):
    tasks = [
        {"id": "large", "send": "4GB", "ranks": [0, 1]},
        {"id": "small", "allreduce": "1GB", "ranks": [0, 2]},
        {"id": "work", "compute": "1s", "rank": 2, "after": "small"},
    ]
    (tmp_path / "s.yaml").write_text(json.dumps({"jobs": [{"name": "j", "tasks": tasks}]}))
    ends = runs(tmp_path / "s.yaml", "--policy", "fair,static,smallest-first", "--enforce", enforce)
    assert ends["smallest-first"]["end_s"] < ends["fair"]["end_s"] < ends["static"]["end_s"]


def test_by_default_fair_and_echelon_are_compared_under_the_plugin():
    result = sim(EXAMPLES / "paper-figure2.yaml")
    assert (result["enforce"], [run["policy"] for run in result["runs"]]) == ("plugin", ["fair", "echelon"])


def test_nothing_to_gain_is_said_with_its_reason():
    def verdict(scenario, *flags):
        return echelon("sim", scenario, "--effort", 0.05, "--no-advice", *flags).stdout.splitlines()[0]

    assert verdict(policies.file_of("dense-fast")).startswith(
        "Nothing to gain: iterations are already within 1%"
    )
    assert "no order adds bandwidth" in verdict(policies.file_of("fsdp"))
    assert "senders and 1 traffic class" in verdict(
        policies.file_of("two-equal-jobs"), "--classes", 1, "--no-phases"
    )


def on_one_link(folder, *jobs, **more):
    """Jobs given as (compute, send, other keys)."""
    topology = {"hosts": ["a", "b"], "links": [{"between": ["a", "b"], "rate": "1GB/s"}]}
    described = []
    for number, (compute, send, keys) in enumerate(jobs):
        tasks = [
            {"id": "c", "compute": compute, "rank": 0},
            {"id": "x", "send": send, "ranks": [0, 1], "after": "c"},
        ]
        described.append({"name": f"j{number}", "placement": ["a", "b"], "tasks": tasks, **keys})
    (folder / "s.yaml").write_text(json.dumps({"topology": topology, "jobs": described, **more}))
    return folder / "s.yaml"


@pytest.mark.parametrize(
    "jobs",
    [
        [("100ms", "100MB", {"iterations": 1000}), ("50ms", "20MB", {"iterations": 300})],
        [("10ms", "50MB", {"iterations": 500}), ("10ms", "200MB", {"iterations": 500})],
        [("300ms", "200MB", {"iterations": 1000}), ("50ms", "200MB", {"iterations": 300})],
    ],
)
def test_a_long_run_of_jobs_that_end_apart_does_no_harm(jobs, tmp_path):
    run = runs(on_one_link(tmp_path, *jobs), "--effort", 0.1)["echelon"]
    assert run["gain"] >= 1 - 1e-9 and run["slowest_job"] >= 0.9


def test_the_verdict_names_a_starved_job_and_one_that_was_cut_off(tmp_path):
    scenario = on_one_link(tmp_path, ("10ms", "90MB", {}), ("1ms", "100MB", {}), horizon="20s")
    assert "below the floor" in sim(scenario, "--policy", "crux", "--enforce", "ideal")["verdict"]
    scenario = on_one_link(tmp_path, ("1s", "1MB", {"iterations": 9}), horizon="5s")
    assert "stops job 'j0' after 4 whole iterations" in sim(scenario)["verdict"]


def test_the_default_horizon_allows_for_contention_and_stated_iterations(tmp_path):
    crowd = runs(on_one_link(tmp_path, *[("10ms", "1GB", {})] * 30), "--policy", "fair")["fair"]
    assert min(job["iterations"] for job in crowd["jobs"]) >= 19
    mixed = runs(
        on_one_link(tmp_path, ("100ms", "100MB", {"iterations": 1000}), ("100ms", "100MB", {})),
        "--policy",
        "fair",
    )
    assert mixed["fair"]["jobs"][0]["iterations"] == 1000


def test_replicas_that_share_a_link_are_staggered(tmp_path):
    (tmp_path / "s.yaml").write_text("""
topology: {generate: leaf-spine, nic: 10Gbps, host: {gpus: 2}}
jobs: [{name: j, model: {layers: 8, hidden: 1536, seq: 1024}, parallel: {pp: 2, dp: 2, zero: 2},
        schedule: multigrid, batch: {global: 8}}]""")
    results = runs(tmp_path / "s.yaml", "--policy", "coflow,echelon", "--enforce", "ideal", "--effort", 0.2)
    assert results["echelon"]["gain"] >= 0.99 * results["coflow"]["gain"] > 1.05


def test_names_stay_text(tmp_path):
    task = '{id: "\\e[2J", send: 1GB, ranks: [0, 1], flow: "\\e[2J"}'
    (tmp_path / "s.yaml").write_text(f'jobs: [{{name: "\\e[31m{{}}", tasks: [{task}]}}]')
    assert "\x1b" not in echelon("sim", tmp_path / "s.yaml").stdout
    assert runs(tmp_path / "s.yaml")["fair"]["jobs"][0]["name"] == "\x1b[31m{}"


def test_a_progress_bar_shows_only_on_a_terminal():
    command = [launch.ECHELON, "sim", policies.file_of("six-jobs"), "--effort", "1000"]
    terminal, its_end = pty.openpty()
    with contextlib.ExitStack() as stack:
        piped = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
        stack.callback(piped.kill)
        watched = stack.enter_context(subprocess.Popen(command, stderr=its_end))
        stack.callback(watched.kill)
        os.close(its_end)
        shown = b""
        while shown.count(b"% planning") < 3:
            shown += os.read(terminal, 4096)
        piped.kill()
        assert piped.stderr.read() == b""
    os.close(terminal)


@pytest.mark.parametrize(
    "file", sorted((nccl.ROOT / "topologies").glob("*.yaml")), ids=lambda path: path.stem
)
def test_every_shipped_topology_is_sound(file):
    summary = json.loads(echelon("topo", file.stem, "--json").stdout)
    assert summary == json.loads(echelon("topo", file, "--json").stdout)
    assert summary["warnings"] == [] and summary["gpus"] >= summary["hosts"] > 1


def test_topo_counts_and_warns(tmp_path):
    summary = json.loads(echelon("topo", policies.file_of("three-jobs"), "--json").stdout)
    assert [summary[key] for key in ("gpus", "hosts", "switches", "links", "oversubscription")] == [
        16,
        16,
        3,
        18,
        8,
    ]
    assert json.loads(echelon("topo", "dgx-h100", "--gpus", 1024, "--json").stdout)["hosts"] == 128
    (tmp_path / "t.yaml").write_text("hosts: [a, b, c]\nlinks: [{between: [a, b], rate: 1G}]")
    assert "'c' cannot be reached from 'a'" in echelon("topo", tmp_path / "t.yaml").stdout


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_a_simulated_sweep_has_the_columns_of_a_real_one(collective):
    sweep = ["bench", collective, "--ranks", 3, "-b", "3K", "-e", "3M", "-f", 32]
    rows = json.loads(echelon(*sweep, "--simulate", "testbed", "--json").stdout)["rows"]
    assert [row["busbw"] for row in rows] == pytest.approx([200 / 8 / 1000] * 3)
    simulated = echelon(*sweep, "--simulate", "testbed").stdout.splitlines()
    real = echelon(*sweep, "--transport", "tcp", "-n", 1).stdout.splitlines()
    assert simulated[1:5] == real[1:5]
    assert [line.split()[:5] for line in simulated[5:8]] == [line.split()[:5] for line in real[5:8]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sim {} --policy fair,sincrona", "did you mean 'sincronia'?"),
        ("sim {} --policy ,", "--policy needs"),
        ("sim {} --jitter 5", "--jitter: '5' is not between"),
        ("sim {} --enforce real", "--enforce"),
        ("sim {} --effort nan", "--effort"),
        ("sim {} --topology dgx", "neither a file nor a known topology"),
        ("topo testbed --gpus 5", "cannot grow"),
        ("bench allreduce --simulate testbed --ranks 5", "the topology has 4 GPUs"),
    ],
)
def test_mistakes_exit_with_status_two(arguments, cause):
    assert cause in echelon(*arguments.format(EXAMPLES / "demo.yaml").split(), status=2).stderr


def test_the_plugins_paths_undo_collisions_that_the_seed_draws():
    scenario = EXAMPLES / "testbed-ecmp.yaml"
    no_collisions = 8e6 * 8 / 100e6
    by_seed = [runs(scenario, "--policy", "fair,static", "--seed", seed) for seed in range(1, 7)]
    assert len({round(run["fair"]["end_s"], 2) for run in by_seed}) > 1
    assert all(no_collisions <= run["static"]["end_s"] < 1.15 * no_collisions for run in by_seed)
    draws = by_seed[0]["static"]["draws"]
    assert 1 <= draws["least_gain"] < draws["gain"] < draws["most_gain"] and draws["gain"] > 1.3
    assert f"{draws['gain']:.3f}x as fast" in sim(scenario, "--policy", "static")["verdict"]


@pytest.mark.parametrize("flags", [["--paths", "1"], ["--enforce", "ideal"]])
def test_order_alone_gains_nothing_from_collisions(flags):
    draws = runs(EXAMPLES / "testbed-ecmp.yaml", "--policy", "static", *flags)["static"]["draws"]
    assert (draws["least_gain"], draws["most_gain"]) == pytest.approx((1, 1))
