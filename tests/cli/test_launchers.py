"""`echelon bench` under real launchers, each in a private network; and who may join it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time

import pytest

from tests.conftest import unavailable
from tests.testbed import launch, nccl

BENCH = [launch.ECHELON, "bench", "allgather", "-b", "12K", "-e", "12K", "-n", "2", "-T", "120", "--json"]
QUIET = {"ECHELON_TRANSPORT": "tcp", "ECHELON_METRICS": "off", "ECHELON_SHARED": "off"}
LOGGED = QUIET | {"NCCL_DEBUG": "INFO"}
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
SLURM = nccl.CACHE / "slurm-client"


@pytest.fixture
def open_mpi():
    if shutil.which(MPIRUN[0]) is None:
        unavailable("Open MPI is not installed")


@pytest.fixture
def slurm(namespaces):
    if not (SLURM / "usr/bin/srun").exists() or os.geteuid() != 0:
        unavailable("Slurm needs root, and Debian's packages, which ./dev fetches")
    return [nccl.ROOT / "tests/testbed/slurm-bed", SLURM]


def jobs_of(command):
    """Each job's ranks, as their plugins know them. Every job must have run whole and with the right data."""
    result = launch.run(launch.with_variables(LOGGED, command))
    output = result.stdout + result.stderr
    jobs = {}
    for rank, job in sorted(re.findall(r"; rank (\d+) of (\S+)", output)):
        jobs.setdefault(job, []).append(int(rank))
    reports = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert sorted((report["ranks"], report["rows"][0]["wrong"]) for report in reports) == sorted(
        (len(ranks), 0) for ranks in jobs.values()
    ), output
    return jobs


def in_turn(*commands):
    return ["bash", "-ec", "\n".join(shlex.join(map(str, command)) for command in commands)]


def test_each_mpirun_is_a_job(open_mpi, namespaces):
    jobs = jobs_of(launch.Bed(0).around(in_turn(*[[*MPIRUN, "-np", 3, *BENCH]] * 2)))
    assert list(jobs.values()) == [[0, 1, 2]] * 2
    assert all(job.startswith("mpirun-") for job in jobs)


def test_torchrun_on_one_host(torch_python, namespaces):
    torchrun = [torch_python.with_name("torchrun"), "--standalone", "--nproc-per-node", 2, "--no-python"]
    ((job, ranks),) = jobs_of(launch.Bed(0).around([*torchrun, *BENCH])).items()
    assert re.fullmatch(r"torchrun-[\w-]{36}:\d+", job) and ranks == [0, 1]


def test_torchrun_on_hosts_that_spell_the_master_differently(torch_python, namespaces):
    def on_host(index, master):
        torchrun = [torch_python.with_name("torchrun"), "--nnodes", 2, "--node-rank", index, "--no-python"]
        command = ["ip", "netns", "exec", f"h{index}", *torchrun, "--master-addr", master, *BENCH]
        return shlex.join(map(str, command))

    # The address that the other host calls is not the master's first.
    script = f"""ip -n h0 addr add 10.9.0.100/24 dev eth0
        {on_host(0, "localhost")} &
        {on_host(1, "10.9.0.100")}
        wait $!"""
    assert jobs_of(launch.Bed(2).around(["bash", "-ec", script])) == {"torchrun-10.9.0.100:29500": [0, 1]}


def test_slurm_on_one_host(slurm):
    steps = in_turn(["srun", "-n", 3, *BENCH], ["srun", "-n", 2, *BENCH])
    assert jobs_of([*slurm, 1, "salloc", "-n", 3, *steps]) == {"slurm-1.0": [0, 1, 2], "slurm-1.1": [0, 1]}


def test_a_slurm_batch_on_two_hosts_with_srun_and_then_mpirun(slurm, open_mpi, tmp_path):
    script = shlex.join(in_turn(["srun", *BENCH], [*MPIRUN, *BENCH]))
    batch = ["sbatch", "--wait", "-N", 2, "--ntasks-per-node", 2, "-o", tmp_path / "out", "--wrap", script]
    shown = ["bash", "-c", '"$@"; status=$?; cat "$0"; exit $status', tmp_path / "out", *batch]
    jobs = jobs_of([*slurm, 2, *shown])
    assert jobs.pop("slurm-1.0") == [0, 1, 2, 3]
    assert [(job.split("-")[0], ranks) for job, ranks in jobs.items()] == [("mpirun", [0, 1, 2, 3])]


@pytest.mark.parametrize("secret", ["TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "ECHELON_BENCH_TOKEN"])
def test_rank_zero_listens_where_it_was_told_and_admits_only_its_own(secret, port):
    master = f"127.0.0.1:{port}"

    def rank(number, ranks=2, run="1"):
        variables = QUIET | {"RANK": number, "WORLD_SIZE": ranks, "NCCL_DEBUG": "INFO", secret: run}
        return launch.with_variables(variables, [*BENCH, "--master", master])

    def listening():
        rows = launch.run(["ss", "-Hltnp"]).stdout.splitlines()
        return [row.split()[3] for row in rows if f"pid={first.pid}," in row]

    with subprocess.Popen(rank(0), env=launch.clean_environment(), stdout=subprocess.PIPE) as first:
        try:
            while not listening():
                assert first.poll() is None
                time.sleep(0.02)
            assert listening() == [master]
            assert "belongs to another run" in launch.run(rank(1, run="2"), 2).stderr
            assert "no place for a rank 1 of 3" in launch.run(rank(1, ranks=3), 2).stderr
            assert re.search(r"devices lo\b", launch.run(rank(1)).stderr)
            assert json.loads(first.stdout.read())["rows"][0]["wrong"] == 0
        finally:
            first.kill()


def test_top_sees_benches_in_pods_whose_process_ids_are_equal(namespaces, tmp_path):
    pod = shlex.join(["unshare", "--pid", "--fork", "--kill-child", *BENCH, "-N", "1000000"])
    ranks = f"$({launch.ECHELON} top | grep -c 'slurm-7.batch ')"
    wait = f"""until [ {ranks} = 4 ] || ((SECONDS > 60)); do sleep 0.1; done
        {launch.ECHELON} top --json"""
    command = launch.beside(["bash", "-c", f"{pod} & {pod}"], ["bash", "-c", wait])
    variables = QUIET | {"ECHELON_METRICS": tmp_path, "SLURM_JOB_ID": 7}
    rows = launch.result_of(launch.with_variables(variables, launch.Bed(0).around(command)))["communicators"]
    assert [(row["job"], row["rank"]) for row in rows] == [("slurm-7.batch", rank) for rank in (0, 0, 1, 1)]
    assert rows[0]["process"] == rows[1]["process"]
    # node_exporter refuses a series that two files have.
    series = [re.search(r"iteration_seconds\{.*\}", file.read_text())[0] for file in tmp_path.glob("*.prom")]
    assert len(set(series)) == 4
