"""All-to-alls whose pairs of ranks exchange different amounts."""

import random

import pytest

from tests.traces.replaying import end_of, notes_on, replay, written
from tests.traces.writers import ALLTOALL, COLLECTIVE, COMPUTE, Profile, node, write_chakra

FLOATS = 250_000  # In a row: a megabyte, which takes a millisecond.
TO_THE_FIRST = [[1, 0, 0, 0]] * 4


def profiled(folder, *exchanges, recorded=None, floats=FLOATS, **more):
    ranks = len(exchanges[0])
    for rank in recorded or range(ranks):
        profile = Profile(rank, ranks)
        for rows in exchanges:
            profile.alltoall(rows, floats, **more)
        written(folder / f"rank{rank}.json", profile.text())
    return folder


def bytes_by_link(trace):
    return {link["name"]: link["bytes"] for link in replay(trace, "--all")["runs"][0]["links"]}


def test_one_receiver_takes_everything(tmp_path):
    trace = profiled(tmp_path, TO_THE_FIRST, floats=1 << 23)
    assert end_of(trace, "--link-rate", "100G") == pytest.approx(8.053e-3, rel=1e-3)
    assert "replayed by their recorded splits: 1." in notes_on(trace)


def test_each_exchange_has_its_own_splits(tmp_path):
    kept = [[int(rank == peer) for peer in range(4)] for rank in range(4)]
    assert end_of(profiled(tmp_path, TO_THE_FIRST, kept, [[4] * 4] * 4)) == pytest.approx(15e-3, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("printed", [30, 4])
def test_every_link_carries_its_ranks_splits(seed, printed, tmp_path):
    """With four of six printed, only the pairs within ranks 3 and 4 are in no list."""
    chance = random.Random(seed)
    rows = [[chance.randint(1, 9) for _ in range(6)] for _ in range(6)]
    trace = profiled(tmp_path, rows, printed=printed)
    carried = bytes_by_link(trace)
    for rank in range(6) if printed == 30 else (0, 1, 2, 5):
        kept = rows[rank][rank]
        sent, received = sum(rows[rank]) - kept, sum(row[rank] for row in rows) - kept
        assert [carried[f"h{rank} -> switch"], carried[f"switch -> h{rank}"]] == pytest.approx(
            [1e6 * sent, 1e6 * received], rel=1e-5
        )


def test_a_busy_receiver_that_the_lists_leave_out_shows_in_its_total(tmp_path):
    trace = profiled(tmp_path, [[50 if peer == 35 else 1 for peer in range(40)]] * 40)
    assert end_of(trace) == pytest.approx(39 * 50e-3, rel=0.01)
    assert "splits that were not recorded" in notes_on(trace)


@pytest.mark.parametrize("recorded", [0, 1])
def test_ranks_that_were_not_recorded_send_where_the_recorded_one_does(recorded, tmp_path):
    assert end_of(profiled(tmp_path, TO_THE_FIRST, recorded=[recorded])) == pytest.approx(3e-3)


def test_one_recorded_rank_of_a_group_too_large_to_list(tmp_path):
    trace = profiled(tmp_path, [[5 if peer == 1 else 1 for peer in range(40)]] * 40, recorded=[0])
    carried = bytes_by_link(trace)
    listed = [carried[f"switch -> h{rank}"] for rank in range(3)]
    assert listed == pytest.approx([39e6, 195e6, 39e6], rel=0.05)
    assert carried["switch -> h35"] == pytest.approx(39e6, rel=0.15)  # No list has it.


def test_splits_follow_the_order_of_the_group(tmp_path):
    profiled(tmp_path, TO_THE_FIRST)
    group = '"Process Group Ranks": "[2, 0, 1, 3]", "dtype"'
    texts = [(tmp_path / f"rank{place}.json").read_text().replace('"dtype"', group) for place in range(4)]
    for place, rank in enumerate([2, 0, 1, 3]):
        written(tmp_path / f"rank{rank}.json", texts[place].replace(f'"rank": {place}', f'"rank": {rank}'))
    assert bytes_by_link(tmp_path)["switch -> h2"] == 3e6


def test_chakra_has_the_splits_in_the_operator_that_launched_the_kernel(tmp_path):
    def nodes(rank):
        received = [1] * 4 if rank == 0 else [0] * 4
        values = str(
            [
                [9, 5, 0, 4, 4, "cuda:0"],
                [1, False],
                ["0", "pg"],
                rank,
                "all_to_allv",
                [1, 0, 0, 0],
                received,
                0,
                1,
                4,
            ]
        )
        return [
            node(1, COMPUTE, name="record_param_comms", inputs=values, is_cpu_op=1, tid=1),
            node(2, COMPUTE, control=[1], is_cpu_op=1, tid=1),
            node(3, COLLECTIVE, control=[2], comm_type=ALLTOALL, comm_size=10**9, stream=20),
        ]

    assert end_of(write_chakra(tmp_path, {rank: nodes(rank) for rank in range(4)})) == pytest.approx(3)


def test_with_no_splits_each_rank_sends_its_own_size(tmp_path):
    sizes = [4 * 10**9, 4, 4, 4]
    ranks = {
        rank: [node(0, COLLECTIVE, comm_type=ALLTOALL, comm_size=size)] for rank, size in enumerate(sizes)
    }
    assert end_of(write_chakra(tmp_path, ranks)) == pytest.approx(3)
