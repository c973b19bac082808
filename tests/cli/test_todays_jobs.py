"""The shipped clusters and published runs, NCCL's algorithms and limits, and measurements of both."""

import json
import re
import statistics

import pytest

from bench import shared_fabric
from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import written


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("[fp]*/*.yaml")), ids=lambda path: path.stem)
def test_every_large_example_opens_and_runs(file):
    flags = {
        "llama3-405b-16k": ["parallel.dp=4", "batch.global=64"],
        "deepseek-v3-dualpipe": ["batch.global=2048"],
    }.get(file.stem, ["hardware.seed=2"])
    sweeps = [word for flag in flags for word in ("--sweep", flag)]
    (point,) = json.loads(echelon("sim", file, "--policy", "fair", "--json", *sweeps).stdout)["points"]
    assert 0.1 < point["runs"][0]["gpu_busy"] < 1
    if file.stem in ("llama3-405b-1k", "llama3-70b-fsdp", "qwen3-235b"):
        published = float(re.findall(r"measured: ([\d.]+)s", file.read_text())[0])
        assert point["runs"][0]["end_s"] == pytest.approx(published, rel=0.2)


def seconds(folder, topology, collective, ranks, size):
    file = written(folder / "t.yaml", json.dumps(topology))
    flags = ["--simulate", file, "--ranks", ranks, "-b", size, "-e", size, "--json"]
    return json.loads(echelon("bench", collective, *flags).stdout)["rows"][0]["time_us"] / 1e6


def test_nvls_moves_an_all_reduce_through_the_switch_once(tmp_path):
    def time(nvls):
        host = {"gpus": 8, "nvlink": "100GB/s"}
        return seconds(
            tmp_path,
            {"hosts": ["a"], "host": host, "nccl": {"allreduce": "fastest", "nvls": nvls}},
            "allreduce",
            8,
            10**9,
        )

    assert (time(False), time(True)) == pytest.approx((0.0175, 0.01 * 9 / 8 / 0.85), rel=1e-4)


def test_a_long_link_carries_one_buffer_a_round_trip_for_each_channel(tmp_path):
    topology = {
        "generate": "leaf-spine",
        "hosts": 2,
        "nic": "400G",
        "sites": {"count": 2, "rate": "400G", "latency": "5ms"},
    }
    assert seconds(tmp_path, topology, "allreduce", 2, 80 << 20) == pytest.approx(10 * 0.01 + 0.01, rel=1e-3)
    topology["nccl"] = {"buffer": "1GiB"}
    assert seconds(tmp_path, topology, "allreduce", 2, 80 << 20) == pytest.approx(
        (80 << 20) / 50e9 + 0.01, rel=1e-3
    )


def test_more_connections_collide_less_and_spraying_not_at_all(tmp_path):
    def time(**more):
        topology = {
            "generate": "leaf-spine",
            "hosts": 8,
            "hosts_per_leaf": 1,
            "host": {"gpus": 8, "nics": 8},
            "nic": "8G",
        }
        return seconds(tmp_path, topology | more, "allgather", 64, 64 * 10**6) / (63e6 / 8e9)

    assert time(nccl={"channels": 1}) > time() > time(nccl={"queue_pairs": 8}) > 1.1
    assert time(routing="spraying") == pytest.approx(1)


def test_the_h100_logs_are_fitted_and_the_fit_is_saved(data, tmp_path):
    logs = sorted((data / "nccl_tests_h100").glob("*.log"))
    fit = json.loads(
        echelon("calibrate", *logs, "--topology", "dgx-h100", "--json", "-o", tmp_path / "t.yaml").stdout
    )
    assert len(fit["logs"]) == 10
    for log in fit["logs"]:
        errors = [abs(row["fitted_s"] / row["logged_s"] - 1) for row in log["rows"] if row["bytes"] > 134e6]
        assert statistics.mean(errors) < 0.12, log["collective"]
    assert json.loads(echelon("calibrate", *logs, "--topology", tmp_path / "t.yaml", "--json").stdout)[
        "error_before"
    ] == pytest.approx(fit["error"], abs=1e-3)


@pytest.mark.parametrize(
    ("policy", "network"), [("qosv1", "flow"), ("ecmp-fair", "flow"), ("qosv1", "packet"), ("fair", "packet")]
)
def test_jobs_that_share_a_fabric_take_their_measured_times(policy, network, data, tmp_path):
    measured = shared_fabric.measured()
    for job, time in shared_fabric.predicted(policy, network, tmp_path).items():
        assert time == pytest.approx(measured[policy, job], rel=0.1)
