"""No output replaces an input or widens a file's permissions, and a failed write fails the command."""

import shutil
import subprocess

import pytest

from tests.cli.test_commands import EXAMPLES, echelon
from tests.testbed import launch, nccl

SCENARIO = """topology: net.yaml
hardware: {gpu: gpu.yaml}
jobs: [{name: j, model: model.yaml, parallel: {dp: 2}, batch: {global: 2}}]
"""


@pytest.mark.parametrize("output", ["job.yaml", "net.yaml", "model.yaml", "gpu.yaml", "link.yaml"])
@pytest.mark.parametrize("command", [("plan", "-o"), ("sim", "--html")])
def test_no_output_replaces_a_file_that_was_read(tmp_path, command, output):
    (tmp_path / "job.yaml").write_text(SCENARIO)
    (tmp_path / "net.yaml").write_text("generate: leaf-spine\nhosts: 2\nnic: 100Gbps\n")
    shutil.copy(nccl.ROOT / "models/bert-base.yaml", tmp_path / "model.yaml")
    shutil.copy(nccl.ROOT / "gpus/a100.yaml", tmp_path / "gpu.yaml")
    (tmp_path / "link.yaml").symlink_to("net.yaml")
    before = (tmp_path / output).read_text()
    said = echelon(command[0], tmp_path / "job.yaml", command[1], tmp_path / output, status=2).stderr
    assert f"{output}: is an input itself" in said
    assert (tmp_path / output).read_text() == before


def test_one_file_under_two_names_cannot_take_two_outputs(tmp_path):
    flags = ["--html", tmp_path / "out", "--csv", f"{tmp_path}/./out"]
    assert "is given for two outputs" in echelon("sim", EXAMPLES / "two-jobs.yaml", *flags, status=2).stderr


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    output = tmp_path / "out.csv"
    output.touch()
    output.chmod(mode)
    echelon("sim", EXAMPLES / "two-jobs.yaml", "--policy", "fair", "--csv", output)
    assert output.read_text()
    assert output.stat().st_mode & 0o777 == mode


def test_a_signal_during_the_write_leaves_the_old_file_and_no_other(tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("old")
    command = [launch.ECHELON, "sim", EXAMPLES / "two-jobs.yaml", "--policy", "fair", "--csv", output]
    assert launch.run(["prlimit", "--fsize=100", "--core=0", *command], None).returncode != 0
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("command", [["topo", "two-racks"], ["--version"]])
def test_a_short_report_to_a_full_disk_fails(command):
    with open("/dev/full", "w") as full:
        result = subprocess.run([launch.ECHELON, *command], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert "could not be written" in result.stderr
