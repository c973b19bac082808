"""ASTRA-sim's text workloads. Every time here is in seconds, and a gigabyte takes one."""

import json

import pytest

from tests.cli.test_commands import echelon
from tests.traces.replaying import (
    end_of,
    notes_on,
    operations_in,
    refusal,
    replay,
    summary_of,
    variations_of,
    written,
)
from tests.traces.writers import aicb

NETWORK = "topology: [Ring, Switch]\nnpus_count: [2, 4]\nbandwidth: [1, 1]\nlatency: [0, 0]\n"
BOTH = "l -1 1 ALLGATHER 1000 1 NONE 0 1 ALLREDUCE 1000 0"
EVERYONE = [list(range(8))]
PAIRS = [[0, 1], [2, 3], [4, 5], [6, 7]]
ACROSS = [[0, 2, 4, 6], [1, 3, 5, 7]]


def row(forward=(0,), of_input=(0,), of_weights=(0,)):
    """Each phase is its seconds, and perhaps a collective and its gigabytes."""

    def phase(seconds, collective="NONE", gigabytes=0):
        return f"{seconds * 10**9} {collective} {gigabytes * 10**9}"

    return f"l -1 {phase(*forward)} {phase(*of_input)} {phase(*of_weights)} 0"


def groups_in(folder, header, rows):
    """The ranks of each collective, by its kind and its whole buffer."""
    plan = folder / "plan.jsonl"
    network = written(folder / "net.yml", NETWORK)
    echelon(
        "plan", written(folder / "w", aicb(header, rows)), "--topology", network, "--effort", 0, "-o", plan
    )
    records = [json.loads(line) for line in plan.read_text().splitlines()]
    members = [record["ranks"] for record in records if "communicator" in record]
    groups = {}
    for record in records:
        if "transfer" in record:
            groups.setdefault((record["kind"], record["bytes"]), []).append(
                members[record["communicator_index"]]
            )
    return {key: sorted(ranks) for key, ranks in groups.items()}


@pytest.mark.parametrize("header", ["MODEL", "HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA", "HYBRID_DLRM 0"])
def test_the_summary_has_the_files_sizes(header, tmp_path):
    file = written(
        tmp_path / "w", aicb(header, ["l0 -1 1000 ALLGATHER 4096 1000 ALLREDUCE 4096 1000 NONE 0 10"])
    )
    assert summary_of(file)["records"] == 1
    assert operations_in(file) == {"allgather": (1, 4096), "allreduce": (1, 4096)}


@pytest.mark.parametrize(
    ("header", "groups"),
    [
        ("DATA", {("allreduce", 1000): EVERYONE}),
        ("MODEL", {("allgather", 8000): EVERYONE}),
        ("DISTRIBUTED_INFERENCE", {("allgather", 8000): EVERYONE}),
        ("HYBRID_DATA_MODEL", {("allgather", 2000): PAIRS, ("allreduce", 1000): ACROSS}),
        ("HYBRID_MODEL_DATA", {("allgather", 4000): ACROSS, ("allreduce", 1000): PAIRS}),
        ("HYBRID_MODEL_DATA model_parallel_NPU_group: 8", {("allgather", 8000): EVERYONE}),
        ("HYBRID_DLRM_ENHANCED 0", {("allgather", 8000): EVERYONE, ("allreduce", 1000): EVERYONE}),
    ],
)
def test_the_header_gives_each_collective_its_dimensions(header, groups, tmp_path):
    assert groups_in(tmp_path, header, [BOTH]) == groups


def test_a_customized_workload_has_a_parallelism_in_each_row(tmp_path):
    rows = [BOTH + " MODEL", BOTH + " HYBRID_DATA_MODEL"]
    expected = {("allgather", 8000): EVERYONE, ("allgather", 2000): PAIRS, ("allreduce", 1000): ACROSS}
    assert groups_in(tmp_path, "HYBRID_CUSTOMIZED", rows) == expected


def test_without_dimensions_the_first_is_a_host(tmp_path):
    file = written(tmp_path / "w", aicb("HYBRID_DATA_MODEL", [BOTH]))
    assert "the first is taken to be 8 neighbouring ranks" in notes_on(file)
    assert "the first is taken to be 2 neighbouring ranks" in notes_on(file, "--ranks", 6)


EMBEDDING = row((1, "ALLTOALL", 10), (0, "ALLTOALL", 20))


@pytest.mark.parametrize(
    ("header", "rows", "seconds"),
    [
        # The reduction overlaps its own row's input gradient.
        ("DATA", [row(), row((1,), (4,), (2, "ALLREDUCE", 3))], 1 + 2 + 4),
        # The input's gradient travels while the weights' is computed, and the row below waits for both.
        ("MODEL", [row(of_input=(1,)), row((1, "ALLREDUCE", 1), (1, "ALLREDUCE", 5), (2,))], 2 + 1 + 5 + 1),
        ("MODEL", [row((1, "ALLREDUCE", 1), (1, "ALLREDUCE", 5))], 2 + 1),
        ("DISTRIBUTED_INFERENCE", [row((1, "ALLREDUCE", 1), (7,), (7,))], 2),
        # The bottom layer overlaps both all-to-alls, and the top one neither.
        ("HYBRID_DLRM 1", [EMBEDDING, row((2,), (2,)), row((3,), (3,))], 1 + 5 + 3 + 3 + 10),
    ],
)
def test_the_order_is_that_of_astra_sims_loops(header, rows, seconds, tmp_path):
    text = aicb(header, rows)
    for variation in [text, *variations_of(text)[:2], text.lower().replace("\n", "\t\t\n")]:
        assert end_of(written(tmp_path / "w", variation), "--ranks", 2) == pytest.approx(seconds)


def test_a_workload_smaller_than_its_topology_says_so(tmp_path):
    file = written(tmp_path / "w", aicb("HYBRID_TRANSFORMER model_parallel_NPU_group: 2 all_gpus: 2", [BOTH]))
    for hosts, notes in [(128, 1), (2, 0)]:
        network = written(tmp_path / "net.yaml", f"{{generate: leaf-spine, hosts: {hosts}, nic: 100Gbps}}")
        assert (
            sum(f"uses 2 of {hosts} GPUs" in note for note in replay(file, "--topology", network)["notes"])
            == notes
        )


@pytest.mark.parametrize(
    ("header", "line", "cause"),
    [
        (
            "HYBRID_DATA_MODLE",
            BOTH,
            "w:1: unknown parallelism 'HYBRID_DATA_MODLE'; did you mean 'HYBRID_DATA_MODEL'?",
        ),
        ("HYBRID_DLRM", BOTH, "w:1: needs the number of the last bottom layer"),
        ("HYBRID_DLRM 1", BOTH, "w:1: the last bottom layer is 1, and the rows count from 0 to 0"),
        ("MODEL pp: 2", BOTH, "w:1: MODEL has no 'pp'"),
        ("HYBRID_CUSTOMIZED", BOTH, "w:3: a row has 13 fields, and this one has 12"),
        ("HYBRID_CUSTOMIZED", BOTH + " MICRO", "w:3: a row's parallelism is DATA, MODEL"),
    ],
    ids=range(6),
)
def test_refusals(header, line, cause, tmp_path):
    assert cause in refusal("replay", written(tmp_path / "w", aicb(header, [line])))
