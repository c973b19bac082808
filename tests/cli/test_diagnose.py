"""`echelon diagnose` on folders as users have them."""

import gzip
import json
import shutil

import pytest

from tests.cli.test_commands import echelon
from tests.testbed import launch, nccl

RELEASED = sorted({file.parent for file in (nccl.ROOT / "tests/formats").rglob("*.echelon")})


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    command = [
        launch.ECHELON,
        "bench",
        "allreduce",
        "--ranks",
        "3",
        "-b",
        "2M",
        "-e",
        "2M",
        "--transport",
        "tcp",
    ]
    launch.run(launch.with_variables({"ECHELON_RECORD": folder}, command))
    return folder


def report_on(folder):
    return json.loads(echelon("diagnose", folder, "--json").stdout)


def test_a_released_recording_opens():
    assert RELEASED
    for folder in RELEASED:
        assert report_on(folder)["jobs"][0]["ranks"] > 1


def test_packed_files_among_others_give_the_same(recording, tmp_path):
    for file in recording.iterdir():
        (tmp_path / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    (tmp_path / "notes.txt").write_text("run 7")
    (tmp_path / "empty").touch()
    packed, plain = report_on(tmp_path), report_on(recording)
    assert (packed["jobs"], packed["findings"]) == (plain["jobs"], plain["findings"])
    assert packed["notes"] == ["Files that are no recordings, passed over: 2."]


def test_a_file_that_is_cut_off_or_missing_is_noted(recording, tmp_path):
    shutil.copytree(recording, tmp_path, dirs_exist_ok=True)
    first, second, _ = sorted(tmp_path.iterdir())
    first.write_bytes(first.read_bytes()[:-1])
    second.unlink()
    assert report_on(tmp_path)["notes"] == [
        "Files that end within a record, read up to it: 1.",
        "Ranks below the highest that have no recording: 1.",
    ]


def test_bad_input_is_named(recording, tmp_path):
    assert "holds no recording" in echelon("diagnose", tmp_path, status=2).stderr
    (tmp_path / "a").write_bytes(b"echelon-recording 1\n\x07\x07")
    assert "/a: is damaged" in echelon("diagnose", tmp_path, status=2).stderr
    own = next(recording.iterdir())
    assert "is an input itself" in echelon("diagnose", recording, "--html", own, status=2).stderr


def test_the_path_to_a_late_rank_is_not_called_slow():
    """Three PyTorch ranks on one H200 recorded this over TCP. Rank 1 slept 20 ms more in each iteration."""
    report = json.loads(echelon("diagnose", nccl.ROOT / "tests/traces/late-on-a-gpu", "--json").stdout)
    assert [(one["kind"], one["ranks"]) for one in report["findings"]] == [("late_rank", [1])]
