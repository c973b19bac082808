import gzip
import json
import random

import pytest

from tests.cli.test_commands import echelon
from tests.traces.replaying import end_of, notes_on, operations_in, refusal, replay, variations_of, written
from tests.traces.writers import Profile

FLOATS = 250_000  # A megabyte: between two ranks, a millisecond.


def training_step(rank, clock_error=0, described=False):
    """Rank 1 starts 300 us later and computes for 4.7 ms more. The all-reduce then takes 1 ms."""
    profile = Profile(rank, 2, clock_error)
    start, computed = (0, 1000) if rank == 0 else (300, 6000)
    profile.step(1, start, 8000 - start)
    profile.kernel(start + 10, start + 20, computed - start - 20)
    if described:
        profile.described("allreduce", FLOATS, start + 50, computed, 7000 - computed, [0, 1])
    else:
        profile.annotated("all_reduce", FLOATS, start + 50, computed, 7000 - computed)
    profile.call("cudaStreamWaitEvent", start + 60)
    profile.kernel(start + 70, 7000, 500)
    profile.call("cudaDeviceSynchronize", start + 80, 7420 - start)
    return profile


def saved(folder, *profiles):
    for profile in profiles:
        written(folder / f"host{7 - profile.distribution['rank']}.json", profile.text())
    return folder


def steps_of(trace, *flags):
    return [step["replayed_s"] for step in replay(trace, *flags)["runs"][0]["intervals"]]


@pytest.mark.parametrize("described", [False, True])
def test_the_network_replaces_recorded_times_and_waits_for_peers(described, tmp_path):
    trace = saved(tmp_path, *(training_step(rank, described=described) for rank in (0, 1)))
    assert operations_in(trace) == {"allreduce": (2, 8 * FLOATS)}
    assert steps_of(trace) == pytest.approx([8e-3, 7.7e-3], abs=1e-6)
    assert steps_of(trace, "--link-rate", "0.25GB/s") == pytest.approx([11e-3, 10.7e-3], abs=1e-6)
    assert steps_of(trace, "--link-rate", "2GB/s") == pytest.approx([7.5e-3, 7.2e-3], abs=1e-6)


def test_the_report_says_who_was_late_and_what_was_exposed(tmp_path):
    trace = saved(tmp_path, training_step(0), training_step(1))
    profile = replay(trace)["profile"]
    # Rank 0's kernel runs for 6 ms, and rank 1's for 1 ms.
    assert profile["recorded_exposed_s"] == pytest.approx(3.5e-3)
    assert (profile["exposed_s"], profile["waiting_s"]) == pytest.approx((1e-3, 2.5e-3), abs=1e-4)
    assert profile["host_s"] == pytest.approx(0.67e-3, abs=1e-4)
    assert profile["late_ranks"] == [{"rank": 1, "collectives": 1, "waited_s": pytest.approx(5e-3, abs=1e-6)}]
    assert "Rank 1 arrived last at 1 collective" in echelon("replay", trace).stdout


def test_a_wrong_clock_is_corrected(tmp_path):
    trace = saved(tmp_path, training_step(0), training_step(1, clock_error=3_000_000))
    assert end_of(trace) == pytest.approx(8e-3, abs=1e-6)
    assert "clocks were corrected" in notes_on(trace)


def test_a_rank_that_was_not_recorded_repeats_one_that_was(tmp_path):
    trace = saved(tmp_path, training_step(0))
    assert end_of(trace) == pytest.approx(3e-3)
    assert "repeat rank 0" in notes_on(trace)


def test_a_host_that_runs_ahead_does_not_hide_a_slow_network(tmp_path):
    profile = Profile(0, 2)
    profile.step(1, 0, 2000)
    profile.annotated("all_reduce", FLOATS, 10, 20, 1000)
    trace = saved(tmp_path, profile)
    assert steps_of(trace) == pytest.approx([2e-3])
    assert steps_of(trace, "--link-rate", "0.1GB/s") == pytest.approx([10.02e-3])


def test_work_that_overlapped_a_collective_does_not_wait_for_it(tmp_path):
    profile = Profile(0, 2)
    profile.annotated("all_reduce", FLOATS, 0, 10, 1000)
    profile.kernel(20, 30, 20_000)
    assert end_of(saved(tmp_path, profile), "--link-rate", "0.1GB/s") == pytest.approx(20.03e-3)


def test_groups_and_pipeline_sends(tmp_path):
    profiles = [Profile(rank, 4) for rank in range(4)]
    for rank, profile in enumerate(profiles):
        profile.annotated(
            f"send {rank}->{rank + 2}" if rank < 2 else f"recv {rank}<-{rank - 2}", 8 * FLOATS, 0, 0, 10
        )
        profile.described("allreduce", FLOATS * (1 + rank // 2), 5, 10, 10, [rank & 2, rank | 1])
    trace = saved(tmp_path, *profiles)
    assert operations_in(trace) == {"allreduce": (4, 6e6), "send": (2, 16e6), "recv": (2, 16e6)}
    assert end_of(trace) == pytest.approx(8e-3 + 2e-3)


def test_ordinary_variations_change_nothing(tmp_path):
    profile = training_step(0)
    expected = end_of(written(tmp_path / "p", profile.text()))
    random.Random(1).shuffle(profile.events)
    text = profile.text(indent=2)
    for content in [
        *variations_of(text)[:2],
        text.replace("  ", "\t"),
        gzip.compress(text.encode()),
        text.encode().replace(b"gemm", b"g\xff\\n"),
    ]:
        assert end_of(written(tmp_path / "p", content)) == expected


@pytest.mark.parametrize(
    ("name", "cluster", "gpu", "stands_in"),
    [
        ("NVIDIA H100 80GB HBM3", "dgx-h100", "h100", False),
        ("NVIDIA H200", "dgx-h200", "h200", False),
        ("NVIDIA A100-SXM4-40GB", "dgx-a100", "a100-40gb", False),
        ("NVIDIA B200", "dgx-h200", "h200", True),
        ("AMD Instinct MI300X", "dgx-a100", "a100", True),
    ],
)
def test_the_cluster_follows_the_gpu(name, cluster, gpu, stands_in, tmp_path):
    text = training_step(0).text().replace("{", f'{{"deviceProperties": [{{"name": "{name}"}}],', 1)
    result = echelon("replay", written(tmp_path / "p", text), "--policy", "fair", "--json")
    assert f"the cluster is {cluster}." in result.stderr
    assert json.loads(result.stdout)["runs"][0]["jobs"][0]["gpu"] == gpu
    assert (f"'{name}', so {gpu} stands in" in result.stderr) == stands_in


def test_refusals(tmp_path):
    text = training_step(0).text(indent=1)
    file = tmp_path / "p.json"
    cut = "\n".join(text.splitlines()[:40])
    assert "p.json:40: the JSON is cut short" in refusal("replay", written(file, cut))
    assert "p.json:14: is not a valid profile" in refusal(
        "replay", written(file, text.replace('"tid":', '"tid"', 1))
    )
    assert "no communication in it" in refusal("replay", written(file, text.replace("ncclKernel", "other")))
    assert "record_shapes=True" in refusal("replay", written(file, text.replace("Input Dims", "other")))
    deep = text.replace('"Input Dims":', '"Input Dims": ' + "[" * 10**6 + "]" * 10**6 + ', "other":')
    assert "nested deeper" in refusal("replay", written(file, deep))


def test_a_file_that_unpacks_without_end_is_refused(tmp_path):
    bomb = gzip.compress(b'{"traceEvents": [') + gzip.compress(b" " * 10**7) * 300
    assert "more than 200 times its size" in refusal("replay", written(tmp_path / "p.json.gz", bomb))


def test_sorted_keys_and_an_empty_description_change_nothing(tmp_path):
    text = training_step(0).text()
    expected = end_of(written(tmp_path / "p", text))
    assert end_of(written(tmp_path / "p", json.dumps(json.loads(text), sort_keys=True))) == expected
    broken = written(tmp_path / "p", text.replace('"device"', '"Process Group Description": , "device"'))
    assert end_of(broken) == expected and "repaired" in notes_on(broken)


def test_profiles_that_begin_apart_are_aligned(tmp_path):
    profiles = [Profile(rank, 2) for rank in range(2)]
    for rank, profile in enumerate(profiles):
        for start in range(5000 * rank, 5000 * (rank + 6), 5000):
            profile.annotated("all_reduce", FLOATS, start, start, 1000)
    trace = saved(tmp_path, *profiles)
    assert "before another rank's profile began: 1" in notes_on(trace) and "clocks" not in notes_on(trace)
    assert end_of(trace) == pytest.approx(31e-3, abs=1e-6)


def test_a_group_with_only_a_size_is_of_neighbours(tmp_path):
    profile = Profile(0, 16)
    metadata = {"Collective name": "allreduce", "In msg nelems": FLOATS, "dtype": "Float", "Group size": 2}
    profile.kernel(0, 0, 10, "ncclDevKernel_Generic", 20, metadata)
    assert end_of(saved(tmp_path, profile)) == pytest.approx(1e-3)
