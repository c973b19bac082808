import gzip
import json
import random

import pytest

from tests.cli.test_commands import echelon
from tests.traces.replaying import end_of, notes_on, operations_in, refusal, replay, summary_of, written
from tests.traces.writers import (
    ALLGATHER,
    ALLREDUCE,
    BROADCAST,
    COLLECTIVE,
    COMPUTE,
    RECEIVE,
    SEND,
    chakra,
    node,
    write_chakra,
)

GB = 10**9
SECOND = 10**6


def collective(number, after=(), kind=ALLREDUCE, size=GB, **more):
    return node(number, COLLECTIVE, 0, after, comm_type=kind, comm_size=size, **more)


def test_a_collective_waits_for_its_last_rank(tmp_path):
    ranks = {
        rank: [node(0, COMPUTE, (1 + rank) * SECOND), collective(1, [0]), node(2, COMPUTE, SECOND, [1])]
        for rank in range(4)
    }
    trace = write_chakra(tmp_path, ranks)
    assert end_of(trace) == pytest.approx(4 + 1.5 + 1)
    assert operations_in(trace) == {"allreduce": (4, 4 * GB)}


def test_a_send_and_a_receive_that_differ_in_size_are_named(tmp_path):
    send = node(1, SEND, name="my_send", comm_dst=1, comm_size=100)
    receive = node(7, RECEIVE, name="my_recv", comm_src=0, comm_size=96)
    expected = "rank 0's send 'my_send' (id 1) has 100 bytes, and rank 1's recv 'my_recv' (id 7) has 96 bytes"
    assert expected in notes_on(write_chakra(tmp_path, {0: [send], 1: [receive]}))


@pytest.mark.parametrize(("kind", "seconds"), [(ALLGATHER, 3), (BROADCAST, 1)])
def test_a_size_is_the_ranks_input(kind, seconds, tmp_path):
    assert end_of(
        write_chakra(tmp_path, dict.fromkeys(range(4), [collective(0, kind=kind)]))
    ) == pytest.approx(seconds)


def test_sends_meet_receives_by_tag(tmp_path):
    sender = [
        node(0, SEND, comm_size=GB, comm_dst=1, comm_tag=1),
        node(1, SEND, 0, [0], comm_size=2 * GB, comm_dst=1, comm_tag=2),
    ]
    receiver = [
        node(0, RECEIVE, comm_size=2 * GB, comm_src=0, comm_tag=2),
        node(1, RECEIVE, comm_size=GB, comm_src=0, comm_tag=1),
        node(2, COMPUTE, 10 * SECOND, [1]),
    ]
    assert end_of(write_chakra(tmp_path, {0: sender, 1: receiver})) == pytest.approx(11)


def test_the_group_file_is_found_and_unrecorded_ranks_get_groups_of_their_own(tmp_path):
    trace = write_chakra(tmp_path, {0: [collective(0, pg_name="1")]})
    written(trace / "comm_group.json", json.dumps({"1": [0, 2], "2": [1, 3]}))
    report = replay(trace, "--csv", tmp_path / "rows.csv")
    assert (report["trace"]["ranks"], report["runs"][0]["end_s"]) == (4, pytest.approx(1))
    assert sorted(row.split(",")[5] for row in (tmp_path / "rows.csv").read_text().splitlines()[1:]) == [
        "0",
        "1",
    ]
    assert "repeat rank 0" in " ".join(report["trace"]["notes"])


def test_dimensions_choose_a_group_in_astra_sims_network(tmp_path):
    trace = write_chakra(
        tmp_path / "t", dict.fromkeys(range(8), [collective(0, size=2**30, involved_dim=[False, True])])
    )
    network = written(
        tmp_path / "n.yml",
        "topology: [Switch, Switch]\nnpus_count: [2, 4]\nbandwidth: [9, 1]\nlatency: [0, 0]",
    )
    assert end_of(trace, "--topology", network) == pytest.approx(1.5)
    scenario = written(tmp_path / "s.yaml", "topology: n.yml\njobs: [{name: j, trace: t}]")
    assert json.loads(echelon("sim", scenario, "--json").stdout)["runs"][0]["end_s"] == pytest.approx(1.5)
    assert "needs an ASTRA-sim network" in refusal("replay", trace)


def test_repairs_are_reported(tmp_path):
    nodes = [node(0, COMPUTE, control=[77, 1], num_ops=156 * 10**12), collective(1, [0])]
    trace = write_chakra(tmp_path, {0: nodes, 1: nodes})
    assert end_of(trace) == pytest.approx(2)
    for repair in ["name no other node, dropped: 2", "control edges form a cycle", "no duration"]:
        assert repair in notes_on(trace)


def test_a_folder_a_prefix_and_gzip_are_alike(tmp_path):
    ranks = {rank: [node(0, COMPUTE, rank * SECOND), collective(1, [0])] for rank in range(12)}
    trace = write_chakra(tmp_path, ranks)
    expected = end_of(trace)
    assert expected == pytest.approx(11 + 2 * 11 / 12)
    written(trace / "run.10.et", gzip.compress(chakra(ranks[10])))
    written(trace / "README", "Notes on the run.")
    assert end_of(trace) == end_of(trace / "run") == expected
    assert summary_of(trace / "run.0.et")["ranks"] == 12


@pytest.mark.parametrize("seed", range(10))
def test_a_recorded_graph_keeps_its_critical_path(seed, tmp_path):
    """Joining computations and folding waits must not move any call."""
    chance = random.Random(seed)
    nodes, ends, latest = [], [], {}
    for number in range(200):
        after = chance.sample(range(max(number - 6, 0), number), min(number, chance.randint(0, 2)))
        lane = chance.choices(["host", "gpu", "network"], [4, 8, 1])[0]
        us = chance.randint(1, 1000)
        waits = [lane, "gpu"] if lane == "network" else [lane]
        ends.append(
            us + max([0, *(ends[other] for other in after), *(latest.get(name, 0) for name in waits)])
        )
        latest[lane] = ends[-1]
        nodes.append(
            collective(number, after, size=1000 * us, stream=20)
            if lane == "network"
            else node(number, COMPUTE, us, after, is_cpu_op=int(lane == "host"), tid=1, stream=7)
        )
    chance.shuffle(nodes)
    assert end_of(write_chakra(tmp_path, {0: nodes, 1: nodes})) == pytest.approx(max(ends) / SECOND)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ([node(0, COMPUTE, 1, [1]), collective(1, [0])], None, "form a cycle"),
        ([collective(0), collective(0)], None, "both have the id 0"),
        ([node(0, COMPUTE, 1)], None, "has no communication in it"),
        ([node(0, COLLECTIVE, comm_type=0)], None, "has no 'comm_size'"),
        ([collective(0, size=-5)], None, "a size of -5"),
        (
            [collective(0)],
            [collective(0, kind=ALLGATHER)],
            "allgather of 1000000000 bytes on rank 1 but allreduce",
        ),
        ([node(0, SEND, comm_size=1, comm_dst=1)], [node(0, COMPUTE, 1)], "0 receives"),
    ],
)
def test_refusals(first, second, cause, tmp_path):
    message = refusal("replay", write_chakra(tmp_path, {0: first, 1: second or first}))
    assert cause in message and str(tmp_path) in message


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    whole = chakra([node(0, COMPUTE, 1), collective(1, [0])])
    assert "record 3, at byte" in refusal("replay", written(tmp_path / "t.0.et", whole[:-3]))
    assert "cut short" in refusal("replay", written(tmp_path / "t.0.et", gzip.compress(whole)[:-9]))


def test_a_long_cycle_is_refused_without_recursion(tmp_path):
    count = 50_000
    nodes = [node(number, COMPUTE, 1, [(number + 1) % count]) for number in range(count)]
    assert "form a cycle" in refusal("replay", write_chakra(tmp_path, {0: nodes}))


def test_a_trace_that_does_not_fit_gives_both_sizes(tmp_path):
    message = echelon(
        "replay",
        write_chakra(tmp_path, dict.fromkeys(range(12), [collective(0)])),
        "--topology",
        "two-racks",
        status=2,
    ).stderr
    assert "12" in message and "8" in message


def test_traces_share_a_fabric_and_can_be_planned(tmp_path):
    trace = write_chakra(tmp_path / "t", dict.fromkeys(range(2), [collective(0)]))
    jobs = [{"name": name, "trace": "t", "iterations": 1, "placement": ["h0", "h1"]} for name in "ab"]
    scenario = written(
        tmp_path / "s.yaml",
        json.dumps({"topology": {"generate": "leaf-spine", "hosts": 2, "nic": "1GB/s"}, "jobs": jobs}),
    )
    assert json.loads(echelon("sim", scenario, "--policy", "fair", "--json").stdout)["runs"][0][
        "end_s"
    ] == pytest.approx(2)
    echelon("plan", trace, "-o", tmp_path / "p")
    assert '"allreduce.all.0"' in (tmp_path / "p").read_text()


@pytest.mark.parametrize(
    ("names", "ranks"),
    [(["resnet50.et"], 16), (["t.0.et", "t.4.et"], 8), (["t.0.et", "t.1.et", "t.5.et"], 16)],
)
def test_a_size_that_is_guessed_is_reported(names, ranks, tmp_path):
    files = [written(tmp_path / name, chakra([collective(0)])) for name in names]
    trace = files[0] if len(files) == 1 else tmp_path
    assert summary_of(trace)["ranks"] == ranks and "assumed (--ranks)" in notes_on(trace)


def test_an_export_neither_replaces_nor_joins_the_trace(tmp_path):
    trace = write_chakra(tmp_path, dict.fromkeys(range(2), [collective(0)]))
    groups = written(trace / "comm_group.json", '{"1": [0, 1]}')
    assert "is an input itself" in refusal("replay", trace, "--perfetto", groups)
    other = write_chakra(tmp_path / "other", dict.fromkeys(range(2), [collective(0)]))
    assert "a part of one" in refusal("replay", other, "--perfetto", groups)
    assert "two outputs" in refusal("replay", trace, "--csv", trace / "x", "--html", trace / "x")
    assert end_of(trace, "--perfetto", trace / "t.json") == end_of(trace, "--perfetto", trace / "t.json")


def test_flags_that_a_topology_overrules_are_reported(tmp_path):
    trace = write_chakra(tmp_path, dict.fromkeys(range(2), [collective(0)]))
    assert "are not used" in replay(trace, "--topology", "two-racks", "--link-rate", "1G")["notes"][0]
