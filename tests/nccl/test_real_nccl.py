"""Released NCCL libraries drive the plugin, on the stand-in GPU."""

import re

import pytest

from tests.support import plugin_log
from tests.testbed import launch, nccl

# The system's NCCL is tested where there is one; the pinned releases are required.
ALL = nccl.RELEASES + ([nccl.SYSTEM] if nccl.system_library() else [])
WITH_PROFILER = [release for release in ALL if not release.startswith("2.22")]
SIZES = [0, 4, 1000, 65_536, 1_000_000, 5_000_016, 64 << 20]
GATED = {"ECHELON_POLICY": "static", "ECHELON_HOLD_MAX": "1h"}
SCENARIOS = nccl.ROOT / "examples"


def releases(names):
    return pytest.mark.parametrize("release", names, indirect=True)


def payloads(ranks, sizes):
    """[(kind, bytes that a rank must send)] for the rig's `collectives`, leaving out calls with none."""
    calls = []
    for size in sizes:
        share = size // 4 // ranks * 4
        calls += [("send", size), ("allreduce", 2 * size * (ranks - 1) / ranks)]
        calls += [("allgather", share * (ranks - 1)), ("reducescatter", share * (ranks - 1))]
        calls += [("send", share * (ranks - 1))]
    return calls


def check_attributed(log, sizes):
    """Recent releases do not announce broadcasts, whose bytes the LL protocol doubles."""
    carried = plugin_log.bytes_by_operation(log)
    unknown = sum(size for kind, size in carried if kind == "unknown")
    assert unknown <= (0 if "operation=broadcast" in log else 2 * sum(sizes) + 8192)
    assert "communicator=4294967295" not in log


def check_carried_and_attributed(folder, ranks, sizes, transport):
    logs = plugin_log.logs_in(folder)
    assert len(logs) == ranks
    for log in logs:
        assert "Using network Echelon" in log
        assert f"transport {transport}" in log
        totals = plugin_log.totals(log)
        assert totals["sends"] == len(plugin_log.SEND.findall(log))
        check_attributed(log, sizes)
        assert totals["gated_chunks"] == 0

        carried = plugin_log.bytes_by_operation(log)
        for kind in ["allreduce", "allgather", "reducescatter"]:
            expected = [size for name, size in payloads(ranks, sizes) if name == kind and size > 0]
            on_wire = [size for name, size in carried if name == kind]
            assert len(on_wire) == len(expected)
            for actual, payload in zip(on_wire, expected, strict=True):
                # The LL protocol doubles the bytes, and NCCL rounds each channel's shares.
                assert any(
                    actual == pytest.approx(factor * payload, rel=0.002, abs=256) for factor in (1, 2)
                ), kind
        sent = sum(size for name, size in payloads(ranks, sizes) if name == "send")
        assert sent <= sum(size for name, size in carried if name == "send") <= sent + 200_000


def collectives(release, variables, ranks, sizes):
    return launch.rig(
        release, variables, "collectives", "--ranks", ranks, "--sizes", ",".join(map(str, sizes))
    )


@pytest.mark.parametrize("ranks", [2, 4])
@releases(WITH_PROFILER)
def test_collectives_over_tcp(release, ranks, tmp_path):
    result = launch.result_of(
        collectives(release, launch.PLUGIN | plugin_log.logging_to(tmp_path), ranks, SIZES)
    )
    assert result["checked"] == 7 * len(SIZES)
    check_carried_and_attributed(tmp_path, ranks, SIZES, "tcp")


@pytest.mark.parametrize(
    ("release", "ranks", "sizes"), [("2.27.3", 2, SIZES), ("2.30.7", 4, SIZES[:-1])], indirect=["release"]
)
def test_collectives_over_soft_roce(release, ranks, sizes, guest, tmp_path):
    command = collectives(release, launch.PLUGIN | plugin_log.logging_to(tmp_path), ranks, sizes)
    command += ["--set", "NCCL_IB_HCA==rxe{}", "--timeout", "800"]
    assert launch.result_of(launch.in_guest(command, ranks, writable=tmp_path))["checked"] == 7 * len(sizes)
    check_carried_and_attributed(tmp_path, ranks, sizes, "verbs")


@releases(["2.26.5", "2.30.7"])
def test_collectives_from_gpu_memory(release, guest, tmp_path):
    variables = launch.through("verbs") | plugin_log.logging_to(tmp_path)
    variables |= {"ECHELON_GPUDIRECT": "on", "NCCL_NET_GDR_LEVEL": "SYS"}
    command = [*collectives(release, variables, 2, SIZES[:-1]), "--set", "NCCL_IB_HCA==rxe{}"]
    launch.run(launch.in_guest(command, writable=tmp_path))
    check_carried_and_attributed(tmp_path, 2, SIZES[:-1], "verbs")
    for log in plugin_log.logs_in(tmp_path):
        assert re.search(r"via NET/Echelon/\d/GDRDMA", log)


@pytest.mark.parametrize(("ranks", "loss"), [(2, 3), (4, 0)])
def test_collectives_over_dpdk(release, ranks, loss, namespaces, tmp_path):
    command = collectives(
        release, launch.through("dpdk") | plugin_log.logging_to(tmp_path), ranks, SIZES[:-1]
    )
    launch.run(launch.Bed(ranks, loss_percent=loss).around([*command, "--namespaces"]))
    check_carried_and_attributed(tmp_path, ranks, SIZES[:-1], "dpdk")


@pytest.mark.parametrize(("release", "version"), [("2.26.5", 8), ("2.30.7", 11)], indirect=["release"])
def test_collectives_on_top_of_another_plugin(release, version, tmp_path):
    variables = launch.through(f"plugin:minimal{version}") | plugin_log.logging_to(tmp_path)
    launch.run(collectives(release, variables, 4, SIZES[:-1]))
    check_carried_and_attributed(tmp_path, 4, SIZES[:-1], "plugin")
    for log in plugin_log.logs_in(tmp_path):
        assert ("CollNet started" in log, "tuner started, ranks 4" in log) == (version == 11,) * 2


@releases(["2.22.3"])
def test_a_release_with_no_profiler_is_carried_untagged(release, tmp_path):
    launch.run(collectives(release, launch.PLUGIN | plugin_log.logging_to(tmp_path), 4, SIZES[:-1]))
    for log in plugin_log.logs_in(tmp_path):
        assert plugin_log.totals(log)["bytes"] > sum(SIZES[:-1])
        assert log.count("sends cannot be tagged") == 1


@releases(ALL)
def test_declarations_match_the_debug_information(release):
    command = launch.with_variables(
        {"TEST_NCCL": nccl.library(release)}, [str(nccl.BUILD / "bin/abi_layout_tests")]
    )
    checked = set(re.findall(r"checked (\w+)_t", launch.run(command).stdout))
    assert {"ncclNet_v8", "ncclNetProperties_v8"} <= checked
    if release == nccl.RELEASES[-1]:
        assert len(checked) == 2 * 5 + 2 * 7


@pytest.mark.parametrize("program", ["announced-behind", "started-behind"])
@releases(WITH_PROFILER)
def test_programs_that_deadlock_a_naive_gate_finish(release, program, tmp_path):
    # With the timer out of reach, only the rule for what may be waited on can save these.
    variables = launch.PLUGIN | plugin_log.logging_to(tmp_path) | GATED
    launch.run(launch.rig(release, variables, program, "--timeout", 60))
    assert [plugin_log.totals(log)["gated_chunks"] > 0 for log in plugin_log.logs_in(tmp_path)] == [
        True,
        True,
    ]


@pytest.mark.parametrize("program", ["announced-behind", "started-behind"])
@pytest.mark.parametrize("transport", ["dpdk", "plugin:minimal11"])
def test_those_programs_finish_on_other_transports(release, program, transport, namespaces):
    variables = launch.through(transport) | GATED
    launch.run(launch.Bed(0).around(launch.rig(release, variables, program, "--timeout", 60)))


@releases(["2.30.7"])
def test_those_programs_finish_on_soft_roce_with_classes(release, guest):
    variables = (
        launch.PLUGIN
        | GATED
        | {
            "ECHELON_DSCP": "46,0",
            "ECHELON_TRANSPORT": "verbs",
        }
    )
    for program in ["announced-behind", "started-behind"]:
        launch.run(launch.in_guest(launch.rig(release, variables, program, "--set", "NCCL_IB_HCA==rxe{}")))


@releases(ALL)
def test_a_second_communicator_after_the_first_is_destroyed(release, tmp_path):
    forgets_the_plugin = launch.result_of(collectives(release, launch.PLUGIN, 2, [4]))["nccl"] // 100 in (
        228,
        229,
    )
    variables = launch.PLUGIN | plugin_log.logging_to(tmp_path)
    if forgets_the_plugin:
        variables["NCCL_NET_PLUGIN_REF_COUNT"] = 1
    launch.run(launch.rig(release, variables, "recreate", "--iterations", 3, "--sizes", 4_000_000))
    assert [plugin_log.totals(log)["bytes"] for log in plugin_log.logs_in(tmp_path)] == [12_000_000] * 2


@releases(["2.26.5", "2.27.3", "2.30.7"])
def test_nccl_may_be_told_to_load_no_profiler(release, tmp_path):
    variables = launch.PLUGIN | plugin_log.logging_to(tmp_path) | {"NCCL_PROFILER_PLUGIN": "none"}
    launch.run(collectives(release, variables, 2, [1 << 20]))
    for log in plugin_log.logs_in(tmp_path):
        assert log.count("sends cannot be tagged") == 1
        assert plugin_log.totals(log)["sends"] > plugin_log.totals(log)["attributed"] == 0


def test_the_plugin_on_one_side_only_is_a_named_error(release, tmp_path):
    (tmp_path / "1").symlink_to(nccl.BUILD / "lib/libnccl-net-echelon.so")
    command = [
        *collectives(release, {}, 2, [4]),
        "--set",
        f"NCCL_NET_PLUGIN={tmp_path}/{{}}",
        "--timeout",
        "60",
    ]
    result = launch.run(command, status=2)
    # Whichever rank fails first ends the other, so the name may come from either.
    assert "the peer is not using Echelon" in result.stderr or "rank 0: NCCL failed" in result.stderr


def test_a_dead_peer_becomes_nccls_error(release):
    result = launch.run(launch.rig(release, launch.PLUGIN, "dead-peer", "--timeout", 60))
    assert "remote process exited" in result.stdout
    assert "is lost" in result.stderr


def play(release, scenario, folder, scale, *flags):
    plan = folder / "plan"
    launch.run([launch.ECHELON, "plan", scenario, "--effort", 0.05, "-o", plan, *flags])
    variables = (
        launch.PLUGIN | plugin_log.logging_to(folder) | {"ECHELON_PLAN": plan, "ECHELON_POLICY": "plan"}
    )
    return launch.result_of(
        launch.rig(release, variables, "play", scenario, "--iterations", 1, "--scale", scale)
    )


@releases(WITH_PROFILER)
def test_every_send_of_a_played_job_finds_its_place_in_the_plan(release, tmp_path):
    scenario = SCENARIOS / "testbed-pipeline.yaml"
    play(release, scenario, tmp_path, 1)
    transfers = re.findall(r'"transfer":"(\w+)","kind":"(\w+)"', (tmp_path / "plan").read_text())
    for log in plugin_log.logs_in(tmp_path):
        rank = re.search(r"job 'gpt', rank (\d)", log)[1]
        mine = launch.result_of([launch.ECHELON, "plan", scenario, "--effort", 0, "--rank", rank, "--json"])[
            "jobs"
        ][0]["transfers"]
        operations = {(int(c), int(n)): (int(p), kind) for _, c, kind, n, p in plugin_log.SEND.findall(log)}
        assert all(position >= 0 and transfers[position][1] == kind for position, kind in operations.values())
        played = sorted(transfers[position][0] for position, _ in operations.values())
        assert played == sorted(2 * [transfer["id"] for transfer in mine])


@releases(WITH_PROFILER)
def test_jobs_with_time_slots_finish_with_the_right_data(release, tmp_path):
    play(release, nccl.ROOT / "bench/scenarios/testbed-two-jobs.yaml", tmp_path, 1, "--classes", 1)
    logs = plugin_log.logs_in(tmp_path)
    assert len(logs) == 4 and all("with a time slot every" in log for log in logs)


def test_the_player_takes_any_scenario(release, tmp_path):
    scenario = tmp_path / "odd.yaml"
    scenario.write_text("""
jobs:
  - name: a
    tasks:
      - {id: last, compute: 200ms, rank: 2, after: [other, spread]}
      - {id: first, compute: 200ms, rank: 0}
      - {id: other, compute: 200ms, rank: 1, after: [first]}
      - {id: spread, alltoall: 3MB, ranks: [2, 0, 1], comm: ep}
      - {id: back, send: 1000, ranks: [1, 2], comm: ep}
      - {id: nothing, send: 0, ranks: [1, 0]}
  - {name: b, start: 50ms, tasks: [{id: gather, allgather: 1MB, ranks: [1, 0]}]}
""")
    jobs = play(release, scenario, tmp_path, 1)["jobs"]
    assert [job["name"] for job in jobs] == ["a", "b"]
    # Three computations in a row, on three ranks, with no transfer between them.
    assert jobs[0]["iteration_s"][0] >= 0.6
    assert all(
        plugin_log.totals(log)["planned"] == plugin_log.totals(log)["sends"] > 0
        for log in plugin_log.logs_in(tmp_path)
    )
