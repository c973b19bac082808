"""The .proto files, held against what the plugin writes, with protobuf's own decoder."""

import subprocess

import pytest

from tests.testbed import nccl

FORMATS = nccl.ROOT / "tests/formats"


def decoded(schema, message, content):
    first_line, body = content.split(b"\n", 1)
    assert first_line in (b"echelon-recording 1", b"echelon-report 1")
    command = ["protoc", f"--proto_path={nccl.ROOT}", f"--decode=echelon.{message}", nccl.ROOT / schema]
    text = subprocess.run(command, input=body, capture_output=True, check=True).stdout.decode()
    # A field that the schema lacks is shown by its number.
    assert not any(line.strip()[0].isdigit() for line in text.splitlines())
    return text


@pytest.mark.parametrize("rank", [0, 1])
def test_a_recording(rank):
    content = (FORMATS / f"recording-v1/rank{rank}.echelon").read_bytes()
    text = decoded("scheduler/learn/recording.proto", "Recording", content)
    assert f"rank_plus_one: {rank + 1}\n" in text and "operation: ALLREDUCE" in text and "ranks: 2" in text


def test_a_report():
    text = decoded(
        "scheduler/messages/report.proto", "Reports", (FORMATS / "report-v1/h0.report").read_bytes()
    )
    assert 'recording: "echelon-recording 1' in text and "edition: " in text
