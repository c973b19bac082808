"""The plugin's suites under ASan, UBSan and TSan. `./dev sanitized` builds for them and runs them."""

import pytest

from tests.test_google_suites import NEEDS_A_TESTBED, SUITES, passes
from tests.testbed import launch, nccl

pytestmark = pytest.mark.parametrize("sanitizer", ["address", "thread"])


def sanitized(sanitizer, cases):
    # The sanitizers' fixed address ranges clash with the wide randomisation of newer kernels.
    # GCC 12's leak checker misreads the thread-local storage of loaded libraries, and crashes.
    program = str(nccl.BUILD / sanitizer / "bin/plugin_tests")
    return [
        "env",
        "ASAN_OPTIONS=intercept_tls_get_addr=0",
        "TSAN_OPTIONS=halt_on_error=1",  # So that its report ends the output, which is cut from the front.
        "setarch",
        "-R",
        program,
        f"--gtest_filter={cases}",
    ]


def test_the_plugin(sanitizer):
    one_thread = ":Packets.*:Faults.*" if sanitizer == "thread" else ""
    # TSan refuses a fork once earlier tests have left the plugin's threads running.
    assert passes(sanitized(sanitizer, "*Pxn.*"))
    # The minimal vendor lists its devices once in a process, and this test needs two.
    two_devices = "Vendor.OneOfSeveralDevices*"
    assert passes(sanitized(sanitizer, two_devices))
    assert passes(sanitized(sanitizer, f"-*Pxn.*:{two_devices}:{NEEDS_A_TESTBED}{one_thread}"))


@pytest.mark.parametrize("transport", ["tcp", "verbs", "dpdk", "plugin:minimal11"])
def test_each_transport(transport, sanitizer, request):
    request.getfixturevalue("guest" if transport == "verbs" else "namespaces")
    # Each test's copies of the library stay loaded, and ASan's would together fill the guest's memory.
    shards = 3 if (transport, sanitizer) == ("verbs", "address") else 1
    for shard in range(shards):
        part = {"GTEST_TOTAL_SHARDS": shards, "GTEST_SHARD_INDEX": shard}
        command = launch.with_variables(part, sanitized(sanitizer, SUITES[transport]))
        assert passes(launch.over(transport, command, nccl.BUILD / sanitizer / "lib"))
