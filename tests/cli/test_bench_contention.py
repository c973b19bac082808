"""`echelon bench`: the rooted collectives, background traffic, and the comparison with NCCL's behaviour."""

import pytest

from tests.cli.test_commands import bench, echelon
from tests.testbed import launch

SMALL = ["-b", "4K", "-e", "2M", "-f", 512, "-n", 3]


@pytest.mark.parametrize(
    ("collective", "ranks", "bus_factor"),
    [
        ("broadcast", 3, 1),
        ("reduce", 4, 1),
        ("gather", 4, 0.75),
        ("scatter", 4, 0.75),
        ("hypercube", 8, 0.875),
    ],
)
def test_the_other_collectives_of_nccl_tests_are_right(collective, ranks, bus_factor):
    rows = bench(collective, "--ranks", ranks, "-r", 2, *SMALL)["rows"]
    assert [(row["bytes"], row["wrong"], row["in_place"]["wrong"]) for row in rows] == [
        (4096, 0, 0),
        (2 << 20, 0, 0),
    ]
    assert rows[1]["busbw"] == pytest.approx(rows[1]["algbw"] * bus_factor)


@pytest.mark.parametrize("background", ["allreduce", "alltoall", "broadcast"])
def test_background_traffic_leaves_the_data_right(background):
    rows = bench("sendrecv", "--ranks", 3, *SMALL, "--background", background, "--background-size", "1M")[
        "rows"
    ]
    assert all(row["wrong"] == 0 and row["background_algbw"] is not None for row in rows)
    assert [sorted(row["times_us"])[1] for row in rows] == [row["median_us"] for row in rows]


def test_a_comparison_has_every_time_of_both_sides():
    command = [launch.ECHELON, "bench", "allreduce", *map(str, SMALL), "--compare", "--rounds", "3", "--json"]
    variables = {"ECHELON_TRANSPORT": "tcp", "NCCL_DEBUG": "INFO"}
    result = launch.run(launch.with_variables(variables, command))
    log = result.stdout + result.stderr
    assert (log.count("ordering off"), log.count("order by inferred roles")) == (6, 6)
    report = launch.result_in(result.stdout)
    for row in report["rows"]:
        assert len(row["times_us"]) == len(row["nccl"]["times_us"]) == 9
        assert row["gain_low"] <= row["gain"] <= row["gain_high"]
    assert f"{report['rows'][-1]['gain']:.3f}x" in report["verdict"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hypercube", "--ranks", 3], "power of two"),
        (["broadcast", "-r", 2], "the ranks are from 0 to 1"),
        (["allreduce", "--background", "alreduce"], "did you mean 'allreduce'"),
        (["gather", "--simulate", "two-racks"], "--simulate has no gather"),
    ],
)
def test_what_cannot_run_is_refused(arguments, cause):
    assert cause in echelon("bench", *arguments, status=2).stderr
