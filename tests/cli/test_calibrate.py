import json

import pytest

from tests.cli.test_commands import echelon
from tests.cli.test_foreign_topologies import SAMPLES, counts
from tests.testbed import nccl
from tests.traces.replaying import refusal, variations_of, written
from tests.traces.writers import nccl_log

SIZES = [1 << power for power in range(10, 32)]
GUESS = """generate: leaf-spine
host: {gpus: 4, nics: 2, nvlink: {rate: 100GB/s, latency: 1us}}
nic: {rate: 800Gbps, latency: 2us}
switch_latency: 0us
"""
TRUTH = (
    GUESS.replace("100GB/s", "100GB/s, efficiency: 70%").replace("800Gbps", "800Gbps, efficiency: 15%")
    + "nccl: {launch: 20us, ramp: 40us, copy: 500GB/s}"
)
# Two hosts of one GPU: a microsecond for each kilobyte, and ten more.
SIMPLE = nccl_log([(size, 10 + size / 1000) for size in SIZES], 2, 1, 1)


def sweep(topology, ranks, collective="allreduce"):
    flags = ["--ranks", ranks, "-b", SIZES[0], "-e", SIZES[-1], "-f", 2, "--json"]
    return [
        row["time_us"]
        for row in json.loads(echelon("bench", collective, "--simulate", topology, *flags).stdout)["rows"]
    ]


def calibrate(logs, topology, *flags):
    return json.loads(echelon("calibrate", logs, "--topology", topology, "--json", *flags).stdout)


def test_it_recovers_a_cluster_and_extrapolates(tmp_path):
    truth = written(tmp_path / "truth.yaml", TRUTH)
    (tmp_path / "logs").mkdir()
    for ranks in (2, 4, 8):
        rows = zip(SIZES, sweep(truth, ranks), strict=True)
        written(tmp_path / f"logs/{ranks}", nccl_log(rows, max(ranks // 4, 1), min(ranks, 4), 2 - 2 / ranks))
    report = calibrate(
        tmp_path / "logs", written(tmp_path / "guess.yaml", GUESS), "-o", tmp_path / "out.yaml"
    )
    assert report["error"] < 0.002 and report["error_before"] > 0.3 and report["warnings"] == []
    assert report["settings"]["nic_bytes_per_s"]["after"] == pytest.approx(15e9, rel=0.01)
    assert sweep(tmp_path / "out.yaml", 64, "allgather") == pytest.approx(
        sweep(truth, 64, "allgather"), rel=0.02
    )


def test_what_the_logs_do_not_show_is_left_alone(tmp_path):
    log = written(tmp_path / "log", nccl_log([(size, 10 + size / 1e5) for size in SIZES], 1, 2, 1))
    nic = calibrate(log, "dgx-a100")["settings"]["nic_bytes_per_s"]
    assert not nic["fitted"] and nic["after"] == nic["before"]


@pytest.mark.parametrize(
    "name", [*SAMPLES, *(file.stem for file in sorted((nccl.ROOT / "topologies").iterdir()))]
)
def test_any_topology_is_written_back_whole(name, tmp_path):
    topology = written(tmp_path / "net", SAMPLES[name]) if name in SAMPLES else name
    out = tmp_path / "out.yaml"
    report = calibrate(
        written(tmp_path / "all_reduce.log", SIMPLE.replace("Rank", "")), topology, "--ranks", 2, "-o", out
    )
    assert report["error"] < 0.01
    assert sweep(out, 2) == pytest.approx(
        [1e6 * row["fitted_s"] for row in report["logs"][0]["rows"]], rel=2e-3
    )
    gpus = counts(topology)[0]
    assert counts(out, "--gpus", gpus) == counts(topology)


def test_ordinary_variations_change_nothing(tmp_path):
    def read(text):
        log = calibrate(written(tmp_path / "log", text), "two-racks")["logs"][0]
        return log["collective"], log["ranks"], log["rows"]

    expected = read(SIMPLE)
    assert expected[:2] == ("allreduce", 2) and len(expected[2]) == len(SIZES)
    for text in [
        *variations_of(SIMPLE),
        SIMPLE.upper(),
        "".join(f" 0: {line}\n" for line in SIMPLE.splitlines()),
        SIMPLE.replace("\n", "\n[1,0]<stdout>:").replace("float", "fl[1,0]<stdout>:oat"),
        SIMPLE.replace("\n", "\nn0:7:7 [0] NCCL INFO Launch mode Parallel\n"),
        SIMPLE.replace("  root", "").replace("  -1", ""),
    ]:
        assert read(text) == expected, text


def test_a_row_that_is_cut_short_is_reported(tmp_path):
    log = calibrate(written(tmp_path / "log", SIMPLE[: SIMPLE.rindex("-1") + 7]), "two-racks")["logs"][0]
    assert len(log["rows"]) == len(SIZES) - 1 and "passed over: 1" in log["notes"][-1]


def test_a_fit_that_outruns_the_links_is_a_warning(tmp_path):
    log = written(tmp_path / "log", nccl_log([(size, 10 + size / 1e5) for size in SIZES], 2, 1, 1))
    assert "faster than the topology's NICs" in calibrate(log, "two-racks")["warnings"][0]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("nothing", [], "has no nccl-tests table"),
        (SIMPLE, ["--collective", "allreduc"], "did you mean 'allreduce'?"),
        (SIMPLE, ["--collective", "allgather"], "allgather on 2 ranks would make it 0.5"),
        (nccl_log([(8000, 1)], 2, 1, 0.5, "none"), [], "log:6: the log does not say which collective"),
        (nccl_log([(8000, 1)], 16, 1, 1.875), [], "ran on 16 GPUs, and the topology has 8"),
    ],
    ids=range(5),
)
def test_refusals(text, flags, cause, tmp_path):
    assert cause in refusal("calibrate", written(tmp_path / "log", text), "--topology", "two-racks", *flags)


def test_it_does_not_overwrite_its_input(tmp_path):
    log = written(tmp_path / "log", SIMPLE)
    assert "is an input itself" in refusal("calibrate", log, "--topology", "two-racks", "-o", log)
    assert log.read_text() == SIMPLE


def test_public_logs(data):
    azure = calibrate(data / "nccl_tests/azure_a100_ib", "azure-nd-a100-v4")
    assert sorted((log["ranks"], len(log["rows"])) for log in azure["logs"]) == [
        (1, 28),
        (2, 28),
        (4, 28),
        (8, 28),
        (16, 25),
    ]
    assert azure["error_before"] < 0.02, "the shipped topology has drifted from its logs"
    host = calibrate(data / "nccl_tests/a100_single_node", "dgx-a100")["logs"]
    sizes = {
        "allgather": 29,
        "allreduce": 32,
        "alltoall": 29,
        "broadcast": 32,
        "reduce": 32,
        "reducescatter": 29,
    }
    assert {log["collective"]: len(log["rows"]) for log in host} == sizes
    [aws] = calibrate(data / "nccl_tests/aws_p5_h100", "dgx-h100")["logs"]
    assert (aws["collective"], aws["ranks"], len(aws["rows"])) == ("allreduce", 16, 6)


def test_a_log_across_hosts_does_not_blame_nvlink(tmp_path):
    log = written(tmp_path / "log", nccl_log([(size, 50 + size / 6e4) for size in SIZES], 2, 8, 1.875))
    report = calibrate(log, "dgx-a100")
    assert not report["settings"]["nvlink_bytes_per_s"]["fitted"] and "rate was kept" in report["warnings"][0]
    assert report["error"] < 0.02
