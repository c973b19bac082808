"""The forms in which the output of nccl-tests reaches `echelon calibrate`."""

import json
import random
import re

import pytest

from tests.cli.test_calibrate import calibrate
from tests.cli.test_commands import echelon
from tests.cli.test_fabric_files import FABRIC, INPUTS
from tests.traces.replaying import refusal, written
from tests.traces.writers import nccl_log

SIXTEEN = (INPUTS / "log-folder/logs/good.log").read_text()
TIMES_US = [42.29, 226.61, 816.43, 3175.73, 12612.9]
# These make a fit quick, for the tests that look only at what was read.
PLAIN = "{generate: leaf-spine, host: {gpus: 8}, nic: 800Gbps}"
ROWS = [(1 << 20, 82.43), (1 << 30, 53717.1)]
PAIR = nccl_log(ROWS, 2, 1, 1)
JSON = (INPUTS / "log-json/run.json").read_text()


def summary(log):
    return log["collective"], log["ranks"], len(log["rows"])


def times_us(log):
    return [round(1e6 * row["logged_s"], 2) for row in log["rows"]]


def without_ranks(text):
    return re.sub(r".*Rank.*\n", "", text)


@pytest.fixture
def read(tmp_path):
    topology = written(tmp_path / "net.yaml", PLAIN)
    return lambda text, *flags: calibrate(written(tmp_path / "log", text), topology, *flags)["logs"]


@pytest.mark.parametrize(
    ("name", "flags", "ranks", "sizes"),
    [
        ("log-broken-row/sixteen.log", [], 16, 4),
        ("log-broken-row/two.log", [], 2, 4),
        ("log-prefixes/kubectl-prefix.log", [], 16, 5),
        ("log-prefixes/kubectl-time.log", [], 16, 5),
        ("log-prefixes/mpich.log", [], 16, 5),
        ("log-prefixes/pdsh.log", [], 16, 5),
        ("log-debug-lines/run.log", [], 16, 5),
        ("log-one-rank-line/run.log", ["--collective", "allreduce", "--ranks", 16], 16, 5),
        ("log-one-rank-line/run.log", [], 16, 5),
    ],
)
def test_all_reduces(name, flags, ranks, sizes):
    [log] = calibrate(INPUTS / name, "dgx-a100", *flags)["logs"]
    assert summary(log) == ("allreduce", ranks, sizes)
    assert ranks == 2 or times_us(log) == TIMES_US[:sizes]


@pytest.mark.parametrize(
    ("name", "flags", "groups"),
    [
        ("log-two-hosts-no-ranks/run.log", ["--collective", "allreduce"], 1),
        ("log-json/run.json", [], 1),
        ("log-split-groups/run.log", [], 8),
    ],
)
def test_pairs_on_two_hosts_fit_the_nic(name, flags, groups):
    report = calibrate(INPUTS / name, "dgx-a100", *flags)
    [log] = report["logs"]
    assert summary(log) == ("allreduce", 2, 5) and log["groups"] == groups
    assert report["settings"]["nic_bytes_per_s"]["after"] == pytest.approx(20e9, rel=0.05)
    assert not report["settings"]["nvlink_bytes_per_s"]["fitted"]


def test_concurrent_groups_share_a_nic(tmp_path):
    report = calibrate(INPUTS / "log-split-groups/run.log", written(tmp_path / "net.yaml", PLAIN))
    assert report["settings"]["nic_bytes_per_s"]["after"] == pytest.approx(8 * 20e9, rel=0.05)


def test_where_the_speed_does_not_tell_the_hosts_a_flag_does(tmp_path):
    log = written(tmp_path / "allreduce", without_ranks(nccl_log([(1 << 30, 1e6)], 2, 1, 1)))
    assert "give --hosts" in refusal("calibrate", log, "--topology", "dgx-a100")
    for hosts, setting in ((1, "nvlink_bytes_per_s"), (2, "nic_bytes_per_s")):
        settings = calibrate(log, "dgx-a100", "--hosts", hosts)["settings"]
        assert settings[setting]["fitted"] and settings["nic_bytes_per_s"]["fitted"] == (hosts == 2)


def test_a_logs_hosts_are_found_by_name(tmp_path):
    text = nccl_log([(1 << 30, (1 << 30) / 12.5e3)], 2, 1, 1).replace("n0", "gpu10").replace("n1", "gpu9")
    fabric = written(tmp_path / "fabric", FABRIC)
    slow_rail = written(tmp_path / "log", text.replace("device 0", "device 1"))
    assert calibrate(slow_rail, fabric)["error_before"] < 0.001
    slow_host = written(tmp_path / "log", text.replace("gpu9", "admin"))
    assert calibrate(slow_host, fabric)["error_before"] == pytest.approx(100 / 54.545 - 1, rel=0.01)


def test_a_bad_file_does_not_stop_a_folder():
    result = echelon("calibrate", INPUTS / "log-folder/logs", "--topology", "dgx-a100", "--json")
    report = json.loads(result.stdout)
    assert [summary(log) for log in report["logs"]] == [("allreduce", 16, 5)]
    assert re.search(r"table-only.txt:\d+: the log lists no ranks; give --ranks", result.stderr)
    assert "table-only.txt" in report["warnings"][-1]


def test_rows_survive_any_prefix_and_an_interruption_anywhere_in_their_results(read):
    prefixes = [
        "",
        " 7: ",
        "Mar  4 10:11:12 box0 run[9]: ",
        "\x1b[36mjob-1 |\x1b[0m ",
        "(task, pid=31) ",
        "12 ",
    ]
    others = [
        "box1:41:41 [1] NCCL INFO 4096 Bytes -> Algo 0 proto 0 time 25.87",
        "[box1:41] 15 more processes have sent help message",
        "\nbox1:41:41 [1] misc/socket.cc:50 NCCL WARN retry 1 2 3 4",
    ]
    # In-place results differ, so that taking them would show.
    rows = list(re.finditer(r"(?m)-1( +\S+ +\S+ +\S+ +0)(.*)$", SIXTEEN))
    for seed in range(25):
        dice = random.Random(seed)
        text = SIXTEEN
        for row, time in reversed(list(zip(rows, TIMES_US, strict=True))):
            cut = dice.randint(row.start(1), row.end(1))
            in_place = row[2].replace(str(time), f"{time * 1.01:.2f}")
            text = f"{text[:cut]}{dice.choice(others)}\n{text[cut : row.end(1)]}{in_place}{text[row.end() :]}"
        prefix = dice.choice(prefixes)
        [log] = read("".join(prefix + line for line in text.splitlines(keepends=True)))
        assert summary(log) == ("allreduce", 16, 5) and times_us(log) == TIMES_US, f"seed {seed}"


def test_a_row_that_is_cut_off_anywhere_decides_nothing(read):
    row = SIXTEEN.splitlines()[-2]
    for cut in range(20, row.index("159.62") + 6, 3):
        [log] = read(SIXTEEN.replace(row, row[:cut] + "box0: Test NCCL failure common.cu:401"))
        assert summary(log) == ("allreduce", 16, 4), cut


def test_a_collectors_json_lines(read):
    [log] = read("".join(json.dumps({"log": f"{line}\n"}) + "\n" for line in SIXTEEN.splitlines()))
    assert summary(log) == ("allreduce", 16, 5)


def test_a_root_is_not_taken_for_a_time(read):
    [log] = read(nccl_log([(32000, 32)], 2, 1, 1, "none").replace("  -1", "  1"))
    assert (log["collective"], times_us(log)) == ("broadcast", [32])


def test_an_echoed_command_names_the_collective(read):
    half = nccl_log(ROWS, 2, 1, 0.5, "none")
    logs = read(f"+ srun ./build/alltoall_perf -b 1M\n{half}+ srun ./build/all_gather_perf -b 1M\n{half}")
    assert [log["collective"] for log in logs] == ["alltoall", "allgather"]


def test_runs_that_cannot_be_used_leave_the_others(read):
    died_early = SIXTEEN[: SIXTEEN.index("     1048576")]
    logs = read(f"# Collective test starting: hypercube_perf\n{PAIR}{died_early}{PAIR}")
    assert [summary(log) for log in logs] == [("allreduce", 2, 2)]


def test_a_list_of_ranks_that_is_cut_off_is_not_believed(read):
    [log] = read(re.sub(r".*box1.*\n", "", SIXTEEN))
    assert summary(log) == ("allreduce", 16, 5)


def test_json_lists_one_rank_of_each_process(read):
    run = json.loads(JSON)
    run["config"] |= {"nthreads": 2, "ngpus": 4}
    run["config"]["devices"][1]["rank"] = 8
    for row in run["results"]:
        row["root"] = "    -1"
        row["out_of_place"]["bus_bw"] *= 1.875
    [log] = read(json.dumps(run))
    assert summary(log) == ("allreduce", 16, 5) and log["notes"] == []


def test_json_that_a_crash_cut_short(read):
    [log] = read(JSON[: JSON.index("13451.8")])
    assert summary(log) == ("allreduce", 2, 3) and "cut short" in log["notes"][0]


def test_echelons_own_table(read):
    table = echelon(
        "bench", "allreduce", "--simulate", "two-racks", "--ranks", 4, "-b", 64, "-e", "64M", "-f", 1024
    )
    assert summary(read(table.stdout, "--hosts", 4)[0]) == ("allreduce", 4, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ((INPUTS / "log-without-mpi/run.log").read_text(), "rank 0 appears twice, on 'box0' and on 'box1'"),
        (PAIR[: PAIR.index("#  size")] + nccl_log(ROWS * 2, 2, 1, 1), "built without MPI"),
        (PAIR.replace("time", "cputime"), "run it without -C 1"),
        (JSON.replace('"time"', '"cpu_time"'), "run it without -C 1"),
        (SIXTEEN.replace("15 Group  0", "15 Group  1"), "its groups differ in size"),
        (PAIR[: PAIR.index("82.43")], "log:6: the table has no whole row"),
        (JSON[: JSON.index("alg_bw")], "log:27: is not valid JSON"),
        ('{"out_of_place":' + "[" * 100, "nested more than 32 levels"),
        (" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec]\n 65536 5000 196.1 196.0", "perftest"),
        (PAIR.encode("utf-16"), "is in UTF-16"),
        ("$ cat run.json\n" + JSON, "has other text before nccl-tests' JSON"),
    ],
    ids=range(11),
)
def test_refusals_name_their_cause(text, cause, tmp_path):
    assert cause in refusal("calibrate", written(tmp_path / "log", text), "--topology", "dgx-a100")
