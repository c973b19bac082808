"""Runs the GoogleTest programs, one test case at a time so that each has a process of its own."""

import subprocess

import pytest

from tests.testbed import launch, nccl

NEEDS_RDMA = "Verbs.*"


def cases_of(program):
    listing = subprocess.run(
        [nccl.BUILD / "bin" / program, "--gtest_list_tests", f"--gtest_filter=-{NEEDS_RDMA}"],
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


@pytest.mark.parametrize("case", cases_of("scheduler_tests"))
def test_scheduler(case):
    run_case("scheduler_tests", case)


@pytest.mark.parametrize("case", cases_of("sim_tests"))
def test_sim(case):
    run_case("sim_tests", case)


@pytest.mark.parametrize("case", cases_of("plugin_tests"))
def test_plugin(case):
    run_case("plugin_tests", case)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_plugin_under_sanitizer(sanitizer):
    # The sanitizers' fixed address ranges clash with the wide randomisation of newer kernels.
    # GCC 12's leak checker misreads the thread-local storage of loaded libraries, and crashes.
    command = [
        "env",
        "ASAN_OPTIONS=intercept_tls_get_addr=0",
        "setarch",
        "-R",
        nccl.BUILD / sanitizer / "bin/plugin_tests",
        f"--gtest_filter=-{NEEDS_RDMA}",
    ]
    assert "[  PASSED  ]" in launch.run(command).stdout


def test_plugin_on_soft_roce(guest):
    command = launch.with_variables({"TEST_ON_RDMA": 1}, [str(nccl.BUILD / "bin/plugin_tests")])
    assert "[       OK ] Verbs." in launch.run(launch.in_guest(command)).stdout
