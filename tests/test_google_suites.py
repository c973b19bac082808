"""Runs the GoogleTest programs, one test case at a time so that each has a process of its own."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.testbed import launch, nccl

NEEDS_A_TESTBED = "Verbs*:Dpdk.*:InAPrivateNetwork.*:PrivatePaths.*:Patience.*"
EVERY_TRANSPORT = "*Contract.*:Traffic.*:Connection.*:LostPeer.*:InAPrivateNetwork.*"
# The minimal plugin delivers only while its receiver is polled.
NOT_OF_THE_VENDOR = "*BeforeAClose*"
SUITES = {
    "tcp": "InAPrivateNetwork.*:PrivatePaths.*",  # The rest runs on TCP case by case.
    "verbs": f"{EVERY_TRANSPORT}:Verbs*:PrivatePaths.*:Order.*:Neighbours.*:Loading.*",
    "dpdk": f"{EVERY_TRANSPORT}:Dpdk.*:Order.*",
    "plugin:minimal8": f"{EVERY_TRANSPORT}-{NOT_OF_THE_VENDOR}",
    "plugin:minimal11": f"*Contract.*/11:*Contract.*/12:Traffic.*-{NOT_OF_THE_VENDOR}",
}


def cases_of(program):
    listing = subprocess.run(
        [nccl.BUILD / "bin" / program, "--gtest_list_tests", f"--gtest_filter=-{NEEDS_A_TESTBED}:*DISABLED*"],
        capture_output=True,
        text=True,
        check=True,
    )
    suite = ""
    for line in listing.stdout.splitlines():
        if line.startswith(" "):
            yield suite + line.split()[0]
        else:
            suite = line.split()[0]


def run_case(program, case):
    assert (
        "[  PASSED  ] 1 test" in launch.run([nccl.BUILD / "bin" / program, f"--gtest_filter={case}"]).stdout
    )


@pytest.mark.parametrize("case", cases_of("gate_tests"))
def test_gate(case):
    run_case("gate_tests", case)


def test_the_gate_under_tsan():
    # TSan's fixed address ranges clash with the wide randomisation of newer kernels.
    assert passes(["setarch", "-R", nccl.BUILD / "bin/gate_tests_tsan", "--gtest_filter=-RandomLinks.*"])


@pytest.mark.parametrize("case", cases_of("scheduler_tests"))
def test_scheduler(case):
    run_case("scheduler_tests", case)


@pytest.mark.parametrize("case", cases_of("sim_tests"))
def test_sim(case):
    run_case("sim_tests", case)


@pytest.mark.parametrize("case", cases_of("plugin_tests"))
def test_plugin(case):
    run_case("plugin_tests", case)


def passes(command):
    # Brief, or a long suite's output would crowd out the cause of its failure.
    return re.search(r"PASSED  \] [1-9]", launch.run([*command, "--gtest_brief=1"]).stdout)


@pytest.mark.parametrize("transport", SUITES)
def test_each_transport_conforms(transport, request):
    request.getfixturevalue("guest" if transport == "verbs" else "namespaces")
    assert passes(
        launch.over(transport, [str(nccl.BUILD / "bin/plugin_tests"), f"--gtest_filter={SUITES[transport]}"])
    )


def test_a_stopped_rank_and_a_cut_idle_link_are_waited_for(guest, namespaces):
    command = [str(nccl.BUILD / "bin/plugin_tests"), "--gtest_filter=Patience.*"]
    with ThreadPoolExecutor(3) as pool:  # They mostly sleep.
        assert all(
            pool.map(lambda transport: passes(launch.over(transport, command)), ["tcp", "dpdk", "verbs"])
        )
