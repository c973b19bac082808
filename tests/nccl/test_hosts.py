"""Released NCCL libraries on hosts with several GPUs and NICs."""

import re

import pytest

from tests.nccl.test_real_nccl import GATED, check_attributed, collectives
from tests.support import plugin_log
from tests.testbed import launch, nccl

SIZES = [4, 3000, 300_016]
TWO_HOSTS = ["--gpus", "4", "--nics", "2"]
FUSED = ["--ports", "2"]
TREES = "ring;allreduce:tree"
# Small buffers make messages take several steps, and spare the guest from pinning gigabytes.
SMALL = {"NCCL_BUFFSIZE": 1 << 18, "NCCL_LL_BUFFSIZE": 1 << 17, "NCCL_LL128_BUFFSIZE": 614_400}
DIRECT = launch.through("verbs") | {"ECHELON_GPUDIRECT": "on"} | SMALL
KEPT = {"NCCL_NET_PLUGIN_REF_COUNT": 1}


def on_a_vendor(release):
    return launch.through("plugin:minimal8" if release < "2.28" else "plugin:minimal11") | {
        "MINIMAL_AS_RDMA": 1
    }


def check_one_communicator_under_pxn(folder):
    logs = plugin_log.logs_in(folder)
    assert len(logs) == 8
    assert any(re.search(r"via NET/Echelon/\d\(\d\)/GDRDMA", log) for log in logs)
    assert any("groups receives" in log for log in logs)
    assert any("via P2P" in log for log in logs)
    for log in logs:
        check_attributed(log, SIZES)
        assert {send[1] for send in plugin_log.SEND.findall(log)} <= {"0", "1"}
        assert plugin_log.totals(log)["gated_chunks"] == 0


@pytest.mark.parametrize(
    ("release", "algorithm", "protocol"),
    [("2.27.3", "ring", "LL"), ("2.32.3", "ring", "Simple"), ("2.32.3", TREES, "LL128")],
    indirect=["release"],
)
def test_collectives_over_fused_soft_roce_devices(release, algorithm, protocol, guest, tmp_path):
    variables = DIRECT | plugin_log.logging_to(tmp_path) | {"NCCL_ALGO": algorithm, "NCCL_PROTO": protocol}
    command = [*collectives(release, variables, 8, SIZES), *TWO_HOSTS, *FUSED, "--timeout", "1500"]
    assert launch.result_of(launch.in_guest(command, 8, writable=tmp_path))["checked"] == 7 * len(SIZES)
    check_one_communicator_under_pxn(tmp_path)
    assert all(
        re.search(r"via NET/Echelon/[45]", log) and "fused rxe" in log
        for log in plugin_log.logs_in(tmp_path)
        if "via NET" in log
    )


@pytest.mark.parametrize(
    ("release", "algorithm", "protocol"),
    [
        ("2.27.3", TREES, "Simple"),
        ("2.27.3", "ring", "LL128"),
        ("2.29.3", TREES, "LL"),
        ("2.30.7", "ring", "Simple"),
    ],
    indirect=["release"],
)
def test_on_a_vendor_broadcasts_and_pxn_leave_one_communicator_ungated(
    release, algorithm, protocol, tmp_path
):
    variables = on_a_vendor(release) | SMALL | plugin_log.logging_to(tmp_path)
    variables |= {
        "ECHELON_POLICY": "static",
        "ECHELON_SHARED": "off",
        "NCCL_ALGO": algorithm,
        "NCCL_PROTO": protocol,
    }
    launch.run([*collectives(release, variables, 8, SIZES), *TWO_HOSTS, "--timeout", "120"])
    check_one_communicator_under_pxn(tmp_path)


def test_gated_sends_complete_a_vendors_grouped_receives(release, tmp_path):
    scenario = tmp_path / "experts.yaml"
    scenario.write_text("""
topology: {generate: leaf-spine, hosts: 2, nic: 10Gbps, host: {gpus: 2, nics: 2, nvlink: 100Gbps}}
jobs:
  - name: a
    tasks:
      - {id: gradients, allreduce: 2MB, ranks: [0, 1, 2, 3], comm: dp}
      - {id: tokens, alltoall: 1MB, ranks: [0, 1, 2, 3], comm: ep}
""")
    variables = on_a_vendor(release) | SMALL | GATED | plugin_log.logging_to(tmp_path)
    # One message fills the window, which time does not empty.
    variables |= {"ECHELON_BUDGET_MAX": "16KiB"}
    variables |= {"LD_PRELOAD": nccl.BUILD / "lib/libstopped-gate-clock.so"}
    flags = ["--nics", 2, "--iterations", 1, "--check-all", "--timeout", 120]
    launch.run(launch.rig(release, variables, "play", scenario, *flags))
    grouping = [log for log in plugin_log.logs_in(tmp_path) if "groups receives" in log]
    assert any(plugin_log.totals(log)["gated_chunks"] > 0 for log in grouping)
    sends = plugin_log.SEND.findall("".join(grouping))
    assert max(int(size) for size, _, kind, *_ in sends if kind == "send") >= 16 << 10


def test_a_veto_passes_between_a_hosts_ranks_and_on_to_the_next_host(release, tmp_path):
    variables = launch.through("tcp") | {"ECHELON_JOB": "a", "ECHELON_SHARED": tmp_path / "shared"}
    launch.run(launch.rig(release, variables, "vetoed", "--ranks", 4, "--gpus", 2, "--sizes", 4000))


@pytest.mark.parametrize("release", ["2.26.5"], indirect=True)
def test_a_release_that_fuses_every_lone_device_starts(release):
    launch.run(
        [*collectives(release, on_a_vendor(release) | SMALL, 8, SIZES), *TWO_HOSTS, "--timeout", "120"]
    )


@pytest.mark.parametrize(
    ("release", "references"),
    [("2.26.5", 0), ("2.27.3", 1), ("2.29.3", 1), ("2.30.7", 0)],
    indirect=["release"],
)
def test_fused_devices_outlive_the_last_communicator(release, references):
    variables = on_a_vendor(release) | SMALL | {"NCCL_NET_PLUGIN_REF_COUNT": references}
    launch.run(
        launch.rig(
            release,
            variables,
            "restart",
            "--nics",
            2,
            *FUSED,
            "--sizes",
            4000,
            "--iterations",
            3,
            "--timeout",
            120,
        )
    )


@pytest.mark.parametrize(("release", "blocking"), [("2.27.3", 1), ("2.32.3", 0)], indirect=["release"])
def test_split_communicators(release, blocking, tmp_path):
    variables = on_a_vendor(release) | plugin_log.logging_to(tmp_path) | {"NCCL_COMM_BLOCKING": blocking}
    launch.run(
        launch.rig(release, variables, "split", "--ranks", 4, "--gpus", 2, "--nics", 1, "--sizes", 10**6)
    )
    totals = [plugin_log.totals(log) for log in plugin_log.logs_in(tmp_path)]
    assert len(totals) == 4 and all(total["attributed"] == total["sends"] > 0 for total in totals)


@pytest.mark.parametrize(
    ("release", "profiler"), [("2.29.3", ""), ("2.32.3", ""), ("2.32.3", "other5")], indirect=["release"]
)
def test_hints_hold_on_a_non_blocking_communicator(release, profiler, tmp_path):
    variables = launch.through("tcp") | plugin_log.logging_to(tmp_path) | {"ECHELON_POLICY": "plan"}
    variables |= {"NCCL_COMM_BLOCKING": 0, "ECHELON_PROFILER": profiler, "OTHER_PROFILER_EVENTS": 2}
    launch.run(launch.rig(release, variables, "hinted", "--sizes", 4000))
    first, second = plugin_log.logs_in(tmp_path)
    for log in first, second:
        tags = sorted(set(re.findall(r"number=(\d) .* role=(\w+) .* source=(\w+) urgency=(\d+)", log)))
        assert tags == [("0", "gather", "hint", "250000000"), ("1", "gather", "hint", "500000000")]


@pytest.mark.long
def test_fifty_aborts_and_new_starts_on_fused_devices_leave_nothing_behind(release, guest):
    variables = DIRECT | KEPT | {"NCCL_MAX_NCHANNELS": 1}
    flags = ["--nics", 1, *FUSED, "--sizes", 40_000, "--iterations", 50, "--timeout", 1500]
    cycles = launch.result_of(launch.in_guest(launch.rig(release, variables, "restart", *flags), 4))
    held = cycles["after_each_cycle"]
    assert held[-1]["pinned_kib"] == 0
    assert held[-1]["descriptors"] == held[0]["descriptors"]
    assert [cycle["threads"] for cycle in held] == [held[0]["threads"]] * 50


def run_beside_gin(command, folder):
    """Runs two ranks in the guest, and returns their logs."""
    # NCCL lists its GIN devices once it sees the module that lets a NIC reach GPU memory.
    module = (
        "(mount -t tmpfs none /sys/module; cd /sys/module; mkdir nvidia_peermem; : >nvidia_peermem/version)"
    )
    command = ["bash", "-ec", f'{module}; exec "$@"', "-", *command, "--nics", "1"]
    launch.run(launch.in_guest(command, writable=folder))
    logs = plugin_log.logs_in(folder)
    assert len(logs) == 2 and all(re.search("Assigned plugin (GIN|RMA)_IB", log) for log in logs)
    return logs


# Left to itself, 2.30.7 turns GPUDirect on for a device that has the name of one of its own. 2.32.3 does not.
@pytest.mark.parametrize("release", ["2.30.7"], indirect=True)
def test_nccls_own_gin_devices_do_not_turn_gpudirect_on(release, guest, tmp_path):
    variables = DIRECT | plugin_log.logging_to(tmp_path) | {"ECHELON_GPUDIRECT": "off"}
    for log in run_beside_gin(collectives(release, variables, 2, SIZES), tmp_path):
        assert "/GDRDMA" not in log


def test_a_job_outlives_a_flap_of_an_idle_port_and_restarts_on_a_moved_gid(release, guest, tmp_path):
    # An RDMA operation that goes unanswered fails in half a second.
    variables = DIRECT | plugin_log.logging_to(tmp_path) | {"NCCL_IB_TIMEOUT": 14, "NCCL_IB_RETRY_CNT": 6}
    variables |= {"NCCL_MAX_NCHANNELS": 1}
    neighbour = "ip neigh replace 10.77.0.1 lladdr 02:00:00:00:00:01 dev e1"
    # Longer than the 7.5 s between a connection's signs of life.
    flap = f"set -e; ip link set p1 down; sleep 9; ip link set p1 up; sleep 1; {neighbour}"
    move = f"""
        set -e
        ip addr del 10.77.0.2/24 dev e1; sleep 0.3
        ip addr add 10.78.0.9/32 dev e1; ip addr add 10.77.0.2/24 dev e1; sleep 0.3
        {neighbour}
    """
    flags = ["--sizes", 4000, "--while-idle", flap, "--before-restart", move]
    logs = run_beside_gin(launch.rig(release, variables, "disturbed", *flags), tmp_path)
    assert all("/GDRDMA" in log for log in logs)
    assert any("rxe1 reports the event 'port error'" in log for log in logs)
