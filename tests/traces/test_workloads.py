"""AICB's two formats and the coflow benchmark."""

import csv
import re

import pytest

from tests.cli.test_commands import EXAMPLES, echelon
from tests.traces.replaying import end_of, notes_on, operations_in, refusal, replay, variations_of, written
from tests.traces.writers import aicb, aicb_calls

HYBRID = "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group:"
LAYER = "layer -1 1000000000 NONE 0 2000000000 NONE 0 0 NONE 0 0"
PIPELINE = aicb(f"{HYBRID} 1 pp: 3 ga: 4 all_gpus: 3 pp_comm: 1000", [LAYER] * 4)
COFLOWS = "3 2\n1 0 2 0 1 1 2:2.0\n2 5000 1 2 2 0:1.0 2:64.0\n"


def test_only_weight_gradients_overlap_computation(tmp_path):
    rows = [
        "a -1 1000000000 ALLREDUCE 1000000000 4000000000 NONE 0 0 NONE 0 0",
        "b -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 3000000000 0",
    ]
    file = written(tmp_path / "w", aicb(f"{HYBRID} 2 all_gpus: 4", rows))
    assert end_of(file) == pytest.approx(1 + 1 + 4)
    assert end_of(file, "--link-rate", "0.5GB/s") == pytest.approx(1 + 2 + 6)
    assert operations_in(file) == {"allreduce": (2, 4 * 10**9)}


def test_stages_exchange_activations_in_1f1b_order(tmp_path):
    assert end_of(written(tmp_path / "w", PIPELINE), "--csv", tmp_path / "c") == pytest.approx(
        (4 + 2) * 3, rel=1e-5
    )
    with (tmp_path / "c").open() as rows:
        sends = [
            (row["rank"], row["peer"], row["bytes"]) for row in csv.DictReader(rows) if row["kind"] == "send"
        ]
    assert sorted(sends) == sorted([(one, other, "1000") for one, other in ["01", "12", "21", "10"]] * 4)


def test_the_number_of_ranks_is_assumed_or_given(tmp_path):
    file = written(tmp_path / "w", aicb("MICRO", ["m -1 0 NONE 0 0 NONE 0 0 ALLGATHER 1000000000 0"]))
    assert "16 are assumed" in notes_on(file)
    assert end_of(file, "--ranks", 4) == pytest.approx(0.75)
    assert replay(file, "--topology", "two-racks")["trace"]["ranks"] == 8


def test_a_list_of_calls_has_batches_and_stages(tmp_path):
    size = 10**9
    first = [f"irecv pp_group 1 {size} recv_next", f"isend pp_group 1 {size} send_next"]
    last = [
        f"irecv pp_group 1 {size} recv_prev",
        f"all_reduce dp_group 2 {size}",
        f"isend pp_group 1 {size} send_prev",
    ]
    file = written(tmp_path / "w.csv", aicb_calls([first, [*last, "all_reduce embedding_group 2 8"]], 2))
    assert end_of(file) == pytest.approx(3)
    assert "only one of its stages makes, left out: 1" in notes_on(file)


def test_coflows(tmp_path):
    report = replay(written(tmp_path / "c", COFLOWS), "--link-rate", "1MiB/s")
    assert [coflow["replayed_s"] for coflow in report["runs"][0]["intervals"]] == pytest.approx([2, 1])
    assert report["runs"][0]["end_s"] == pytest.approx(6)
    assert report["trace"]["operations"] == {"send": {"count": 4, "bytes": 67 << 20}}


def test_the_example_gains():
    output = echelon(
        "replay", EXAMPLES / "traces/pipeline.txt", "--topology", "two-racks", "--effort", 0.1
    ).stdout
    assert re.search(r"1\.0[1-9]\dx  give the plugin a plan", output)


@pytest.mark.parametrize(
    "text", [PIPELINE, COFLOWS, aicb_calls([["all_reduce dp_group 2 8"]], 2)], ids=["aicb", "coflow", "calls"]
)
def test_ordinary_variations_change_nothing(text, tmp_path):
    expected = end_of(written(tmp_path / "w", text))
    for variation in [*variations_of(text), text.lower(), text.upper()]:
        assert end_of(written(tmp_path / "w", variation)) == expected, variation


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PIPELINE.replace("\n4\n", "\n9\n"), "w:2: declares 9 rows but has 4"),
        (PIPELINE[:-5], "w:6: a row has 12 fields, and this one has 10"),
        (PIPELINE.replace("all_gpus", "all_gpu"), "w:1: unknown key 'all_gpu'; did you mean 'all_gpus'?"),
        (
            PIPELINE.replace("NONE", "ALLREDUC", 1),
            "w:3: unknown collective 'ALLREDUC'; did you mean 'ALLREDUCE'?",
        ),
        (PIPELINE.replace("all_gpus: 3", "all_gpus: 4"), "needs a multiple of 3 ranks"),
        (PIPELINE.replace("all_gpus: 3", "all_gpus: 999999"), "above the limit"),
        (COFLOWS.replace("0:1.0", "3:1.0"), "w:3: a reducer is PORT:MEGABYTES with a port from 0 to 2"),
        (COFLOWS[:-8], "w:3: ends where it needs a reducer"),
        ("2 1\n1 0 9000" + " 0" * 9000 + " 9000" + " 1:1" * 9000, "w:2: the coflows are above the limit"),
        ("jobs: []", "use `echelon sim`"),
    ],
    ids=range(10),
)
def test_refusals(text, cause, tmp_path):
    assert cause in refusal("replay", written(tmp_path / "w", text))


def test_a_large_coflow_ends_with_its_last_flow(tmp_path):
    """Each of 20 reducers takes from 20 other ports, so the largest one's link sets the time."""
    mappers = " ".join(map(str, range(20)))
    reducers = " ".join(f"{20 + place}:{1 + place}" for place in range(20))
    run = replay(written(tmp_path / "c", f"40 1\n1 0 20 {mappers} 20 {reducers}"), "--link-rate", "1MiB/s")[
        "runs"
    ][0]
    assert run["end_s"] == run["intervals"][0]["replayed_s"] == pytest.approx(20, rel=0.005)


def test_experts_may_span_tensor_shards(tmp_path):
    row = "moe -1 0 ALLTOALL_EP 1000000000 0 NONE 0 0 NONE 0 0"
    file = written(tmp_path / "w", aicb(f"{HYBRID} 2 ep: 8 pp: 1 all_gpus: 8 mode: 1", [row]))
    assert end_of(file) == pytest.approx(6 / 8)


def test_the_verdict_on_coflows_goes_by_their_completion(tmp_path):
    file = written(tmp_path / "c", "3 2\n1 0 1 0 1 2:9\n2 0 1 1 1 2:1\n")
    flags = ["--policy", "fair,coflow", "--enforce", "ideal", "--link-rate", "1MiB/s"]
    assert echelon("replay", file, *flags).stdout.startswith(
        "Coflows complete in 5.5 s on average under coflow, and in 6 s"
    )
