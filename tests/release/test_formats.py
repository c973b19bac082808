"""Stored samples of the files that users keep. Those of plans, recordings and the services are opened by
their own suites."""

import json
import shutil

import pytest

from tests.cli.test_commands import echelon
from tests.cli.test_compute import fair
from tests.testbed import nccl

FORMATS = nccl.ROOT / "tests/formats"
SCENARIO = FORMATS / "scenario-v1.yaml"


def test_a_scenario_opens_with_its_topology_gpu_and_model():
    jobs = fair(SCENARIO)["jobs"]
    assert [(job["name"], job["ranks"], job["gpu"]) for job in jobs] == [
        ("described", 4, "gpu-v1"),
        ("explicit", 2, "gpu-v1"),
        ("traced", 2, "gpu-v1"),
    ]
    assert jobs[0]["tokens_per_s"] * jobs[0]["iteration_s"] == pytest.approx(8 * 512)
    assert (jobs[0]["iterations"], jobs[1]["iterations"]) == (2, 3)
    topology = json.loads(echelon("topo", FORMATS / "topology-v1.yaml", "--json").stdout)
    assert (topology["hosts"], topology["gpus"]) == (3, 8)


def test_a_calibration_opens():
    slow = fair(SCENARIO, "--calibration", FORMATS / "calibration-v1.yaml")["jobs"][0]
    assert slow["compute_s"] > 1.5 * fair(SCENARIO)["jobs"][0]["compute_s"]


def test_telemetry_opens():
    report = echelon("sim", SCENARIO, "--policy", "fair", "--telemetry", FORMATS / "telemetry-v1", "--json")
    assert json.loads(report.stdout)["telemetry"] == {
        "gpu_power_w": 300.5,
        "temperature_c": 70,
        "clock_mhz": 1200,
    }


@pytest.mark.parametrize("kind", ["scenario", "topology", "gpu", "model", "calibration"])
def test_a_later_version_is_refused_by_name(kind, tmp_path):
    folder = shutil.copytree(FORMATS, tmp_path / "formats")
    file = folder / f"{kind}-v1.yaml"
    file.write_text(file.read_text().replace("version: 1", "version: 99"))
    flags = ["--calibration", folder / "calibration-v1.yaml"]
    assert f"{file.name}:1: " in echelon("sim", folder / SCENARIO.name, *flags, status=2).stderr


def test_every_sample_is_opened_by_some_test():
    patterns = ("test_*.py", "*_test.cpp", "cluster/hosts.py")
    readers = [file for pattern in patterns for file in FORMATS.parent.rglob(pattern)]
    text = "".join(file.read_text() for file in [*readers, SCENARIO, FORMATS / "topology-v1.yaml"])
    assert [sample.name for sample in FORMATS.iterdir() if sample.name not in text] == []
