import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.testbed import launch, nccl

EXAMPLES = nccl.ROOT / "examples"
COLLECTIVES = {
    "allreduce": 2 * 2 / 3,
    "allgather": 2 / 3,
    "reducescatter": 2 / 3,
    "alltoall": 2 / 3,
    "sendrecv": 1,
}


def echelon(*arguments, status=0):
    return launch.run([launch.ECHELON, *arguments], status)


def bench(*arguments):
    return json.loads(echelon("bench", *arguments, "--transport", "tcp", "--json").stdout)


@pytest.mark.parametrize("scenario", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_plans(scenario, tmp_path):
    assert "deadline" in echelon("plan", scenario, "--effort", 0.02, "-o", tmp_path / "p").stdout
    records = [json.loads(line) for line in (tmp_path / "p").read_text().splitlines()]
    assert records[0] == {"format": "echelon-plan", "version": 2, "classes": 1}
    jobs = json.loads(echelon("plan", scenario, "--effort", 0.02, "--json").stdout)["jobs"]
    shown = [transfer for job in jobs for transfer in job["transfers"]]
    assert sorted(t["id"] for t in shown) == sorted(r["transfer"] for r in records if "transfer" in r)


def test_a_bad_scenario_leaves_the_old_plan_alone(tmp_path):
    (tmp_path / "bad.yaml").write_text("jobs:\n  - name: j\n    paralel: {pp: 2}\n")
    (tmp_path / "p").write_text("old")
    result = echelon("plan", tmp_path / "bad.yaml", "-o", tmp_path / "p", status=2)
    assert "bad.yaml:3: unknown key 'paralel'" in result.stderr
    assert (result.stdout, (tmp_path / "p").read_text()) == ("", "old")


def test_a_plan_never_overwrites_its_scenario(tmp_path):
    scenario = tmp_path / "s.yaml"
    scenario.write_text((EXAMPLES / "demo.yaml").read_text())
    assert "is an input itself" in echelon("plan", scenario, "-o", scenario, status=2).stderr


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_bench_checks_its_data_and_follows_nccl_tests(collective):
    rows = bench(collective, "--ranks", 3, "-b", 12, "-e", "8M", "-f", 9, "-n", 3)["rows"]
    assert [row["bytes"] for row in rows] == [12 * 9**step for step in range(7)]
    for row in rows:
        assert (row["wrong"], row["in_place"]["wrong"]) == (0, 0)
        assert row["algbw"] == pytest.approx(row["bytes"] / row["time_us"] / 1000)
        assert row["busbw"] == pytest.approx(row["algbw"] * COLLECTIVES[collective])
        assert 0 < row["median_us"] <= row["p99_us"]


@pytest.mark.parametrize(
    ("ranks", "kind", "reduction"),
    [
        (1, "float", "sum"),
        (5, "int8", "prod"),
        (2, "double", "max"),
        (9, "half", "sum"),
        (3, "bfloat16", "prod"),
        (3, "f8e4m3", "min"),
        (4, "f8e5m2", "sum"),
    ],
)
def test_bench_takes_other_types_and_uneven_sizes(ranks, kind, reduction):
    rows = bench(
        "all_reduce", "--ranks", ranks, "-b", 0, "-e", 4000, "-i", 1000, "-d", kind, "-o", reduction
    )["rows"]
    assert [(row["bytes"], row["wrong"]) for row in rows] == [(size, 0) for size in range(0, 4001, 1000)]


def test_bench_prints_nccl_tests_columns():
    lines = echelon("bench", "allreduce", "-b", "1K", "-e", "1K", "-g", 1).stdout.splitlines()
    assert (
        "size count type redop root time algbw busbw #wrong time algbw busbw #wrong median p99"
        in " ".join(" ".join(lines).split())
    )
    (row,) = [line.split() for line in lines if not line.startswith("#")]
    assert (row[:5], len(row)) == (["1024", "256", "float", "sum", "-1"], 15)
    assert "# Out of bounds values : 0 OK" in lines


def test_bench_notices_wrong_data():
    arguments = ["bench", "allreduce", "-b", "1K", "-e", "1K", "--transport", "tcp", "--json"]
    result = echelon(*arguments, "--plugin", nccl.BUILD / "lib/libcorrupting-plugin.so", status=1)
    assert json.loads(result.stdout)["rows"][0]["wrong"] > 0


@pytest.mark.parametrize(
    "variables",
    [
        "RANK={rank} WORLD_SIZE=2 MASTER_ADDR=localhost",
        "OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2",
        "SLURM_PROCID={rank} SLURM_NTASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=127.0.0.[1-2]",
    ],
    ids=["torchrun", "mpi", "slurm"],
)
def test_bench_joins_a_launchers_ranks(variables, port):
    def command(rank):
        settings = [*variables.format(rank=rank).split(), f"MASTER_PORT={port - 1}", "NCCL_SOCKET_IFNAME==lo"]
        return [
            "env",
            *settings,
            launch.ECHELON,
            "bench",
            "allgather",
            "-b",
            "1M",
            "-e",
            "1M",
            "-T",
            "30",
            "--json",
        ]

    with subprocess.Popen(command(1), env=launch.clean_environment(), stdout=subprocess.PIPE) as other:
        result = launch.result_of(command(0))
        assert (other.stdout.read(), other.wait()) == (b"", 0)
    assert (result["ranks"], result["rows"][0]["wrong"]) == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bench alreduce", "did you mean 'allreduce'?"),
        ("bench allreduce -b 2M -e 1M", "is above -e"),
        ("bench allreduce -b 1 -e 2 -i 0", "more than 100,000 sizes"),
        ("bench allreduce -b 500T -e 500T", "lower -e"),
        ("bench allreduce -d quarter", "unknown data type"),
        ("bench allreduce --plugin /no/such.so", "cannot load the plugin"),
        ("plan /no/such.yaml", "cannot be read"),
        ("plan", "SCENARIO is required"),
    ],
)
def test_mistakes_exit_with_status_two(arguments, cause):
    assert cause in echelon(*arguments.split(), status=2).stderr


def test_the_demo_plays_every_way_under_top_and_its_recording_replays(tmp_path):
    variables = {"ECHELON_METRICS": tmp_path / "metrics", "ECHELON_RECORD": tmp_path / "recording"}
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        played = pool.submit(
            launch.result_of, launch.with_variables(variables, [launch.ECHELON, "demo", "--json"])
        )
        while not wait([played], timeout=0.5).done and len(seen) < 4:
            rows = json.loads(echelon("top", tmp_path / "metrics", "--json").stdout)["communicators"]
            seen |= {(row["job"], row["rank"]) for row in rows}
    assert seen == {("demo", rank) for rank in range(4)}
    assert "4 ranks" in echelon("replay", tmp_path / "recording", "--policy", "fair", "--effort", 0.02).stdout
    result = played.result()
    # Paced links and timed waits put a floor under both runs, however fast the machine is.
    assert (
        min(result["ordering_off_s"], result["by_default_s"], result["ordering_on_s"])
        > 0.95 * result["uncontended_s"]
    )
    assert result["speedup"] == pytest.approx(result["ordering_off_s"] / result["ordering_on_s"])
