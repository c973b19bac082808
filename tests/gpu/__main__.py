"""Runs PyTorch ranks on this host's GPUs, through NCCL's own transport and through the plugin."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import plugin_log
from tests.testbed import launch, nccl

CASES = ["collectives", "cuda_graph", "ddp", "fsdp", "pipeline", "aborts"]
PLUGIN = {**launch.PLUGIN, "NCCL_NET": "Echelon", "ECHELON_TRANSPORT": "tcp"}
BUILT_IN = "NCCL Socket"
RUNS = {
    BUILT_IN: (launch.built_in("Socket"), CASES),
    "Echelon": (PLUGIN, CASES),
    "hints and kernel events": ({**PLUGIN, "ECHELON_KERNEL_EVENTS": "1"}, ["--hints", "ddp", "pipeline"]),
    "trees and LL128": ({**PLUGIN, "NCCL_ALGO": "allreduce:tree", "NCCL_PROTO": "LL128"}, ["collectives"]),
    "non-blocking": ({**PLUGIN, "TORCH_NCCL_USE_COMM_NONBLOCKING": "1"}, ["--hints", "cuda_graph", "ddp"]),
}
# These have two ranks on each of two hosts. Their sums depend on the rings, so they only move data.
WITH_FOUR_GPUS = {
    f"{BUILT_IN}, two GPUs a host": (launch.built_in("Socket"), ["exchanges"]),
    "two GPUs a host": (PLUGIN, ["exchanges"]),
}
WITH_RDMA = {"two GPUs a host on RDMA": (launch.through("verbs"), ["exchanges"])}
PROBE = """
import torch
if torch.cuda.is_available():
    release = ".".join(map(str, torch.cuda.nccl.version()))
    print(torch.cuda.device_count(), end=" x ")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, NCCL {release}")
"""
LONGEST_RUN_S = 100


def start_rank(rank, count, folder, variables, arguments):
    inherited = launch.clean_environment()
    environment = {
        **inherited,
        "LD_LIBRARY_PATH": f"{nccl.BUILD}/lib:{inherited.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "PYTHONPATH": f"{nccl.ROOT}/python/src:{inherited.get('PYTHONPATH', '')}".rstrip(":"),
        "RANK": str(rank),
        "WORLD_SIZE": str(count),
        "STORE": f"file://{folder}/store",
        "NCCL_HOSTID": f"host{2 * rank // count}",  # NCCL then uses the network, and lets ranks share a GPU.
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_NET_PLUGIN_REF_COUNT": "1",
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_FILE": f"{folder}/{rank}.log",
        "ECHELON_RECORD": f"{folder}/recording",
        **variables,
    }
    command = [sys.executable, str(Path(__file__).with_name("rank.py")), *arguments]
    with (folder / f"{rank}.out").open("w") as output:
        return subprocess.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)


def play(folder, variables, arguments):
    """Each case's result on each rank, and whether all ranks ended well."""
    folder.mkdir(parents=True)
    count = 4 if "exchanges" in arguments else 2
    ranks = [start_rank(rank, count, folder, variables, arguments) for rank in range(count)]
    deadline = time.monotonic() + LONGEST_RUN_S
    while {None} <= {rank.poll() for rank in ranks} <= {None, 0} and time.monotonic() < deadline:
        time.sleep(0.1)
    results = {}
    for number, rank in enumerate(ranks):
        rank.kill()
        output = (folder / f"{number}.out").read_text()
        if rank.wait() != 0:
            print(f"  rank {number} failed or did not end:\n{output[-2000:]}")
        for result in map(json.loads, re.findall(r'^\{"case".*', output, re.MULTILINE)):
            results.setdefault(result["case"], []).append(result)
    return results, all(rank.returncode == 0 for rank in ranks)


def report_plugin(folder):
    """Whether it carried anything."""
    log = (folder / "0.log").read_text() if (folder / "0.log").exists() else ""
    totals = plugin_log.totals(log)
    print("  rank 0: " + ", ".join(f"{name} {count}" for name, count in totals.items()))
    for line in re.findall(r"NET/Echelon: (?!closed connection)(.*)", log):
        print(f"  rank 0: {line}")
    return totals["sends"] > 0


def check(logs, runs):
    expected, all_well = {}, True
    for name, (variables, arguments) in runs.items():
        is_built_in = name.startswith(BUILT_IN)
        print(name, flush=True)
        folder = logs / name.replace(" ", "-")
        results, ended_well = play(folder, variables, arguments)
        for case, ranks in results.items():
            digests = [rank["digest"] for rank in ranks]
            agrees = expected.setdefault(case, digests) == digests
            hints_as_due = all(rank["heard"] == (not is_built_in) for rank in ranks)
            verdict = "DIFFERENT RESULTS" if not agrees else "ok" if hints_as_due else "HINTS NOT HEARD"
            print(f"  {case:<12}{ranks[0]['seconds']:6.1f} s  {verdict}")
            all_well &= agrees and hints_as_due
        all_well &= ended_well and (is_built_in or report_plugin(folder))
    return all_well


def main():
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="a new folder for the logs and recordings"
    )
    keep = parser.parse_args().keep
    if keep and keep.exists():
        parser.error(f"{keep} exists already")
    found = launch.run([sys.executable, "-c", PROBE], None)
    if not found.stdout:
        cause = "has no PyTorch" if found.returncode != 0 else "has a PyTorch that finds no GPU"
        print(f"Nothing was checked: {sys.executable} {cause}.", file=sys.stderr)
        return 2
    print(found.stdout, end="")
    runs = dict(RUNS)
    if int(found.stdout.split()[0]) >= 4:
        has_rdma = any(
            "ACTIVE" in state.read_text() for state in Path("/sys/class/infiniband").glob("*/ports/*/state")
        )
        runs |= WITH_FOUR_GPUS | (WITH_RDMA if has_rdma else {})
    with tempfile.TemporaryDirectory() as scratch:
        passed = check(keep.resolve() if keep else Path(scratch), runs)
    print("The results are the same, bit for bit." if passed else "FAILED")
    return 0 if passed else 1


sys.exit(main())
