"""`echelon doctor`, help and completion."""

import json
import re

import pytest

from tests.cli.test_commands import echelon
from tests.testbed import launch, nccl

ON_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "ECHELON_TRANSPORT": "tcp"}


def doctor(variables, *flags, status=0):
    command = launch.with_variables(ON_LOOPBACK | variables, [launch.ECHELON, "doctor", "--json", *flags])
    return json.loads(launch.run(command, status).stdout)["findings"]


def said(findings, level):
    return "\n".join(f"{one['text']} -> {one['remedy']}" for one in findings if one["level"] == level)


@pytest.mark.parametrize(
    ("release", "text"),
    [("2.22.3", "net v8 and has no profiler"), ("2.32.3", "net v12 and profiler v7")],
    indirect=["release"],
)
def test_it_says_what_a_release_will_use(release, text):
    findings = doctor({}, "--nccl", nccl.library(release))
    assert [one for one in findings if release in one["text"] and text in one["text"]]
    assert "to itself intact" in said(findings, "ok")


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"ECHELON_POLCY": "fair"}, "ECHELON_POLICY"),
        ({"ECHELON_HOLD_MAX": "soon"}, "ECHELON_HOLD_MAX"),
        ({"NCCL_NET": "IB"}, "export NCCL_NET=Echelon"),
        ({"NCCL_PROFILER_PLUGIN": "none"}, "unset NCCL_PROFILER_PLUGIN"),
        ({"NCCL_SOCKET_IFNAME": "=absent"}, "NCCL_SOCKET_IFNAME"),
    ],
)
def test_a_problem_comes_with_its_remedy(variables, text):
    assert text in said(doctor(variables, status=1), "problem")


@pytest.mark.parametrize(("release", "lacks"), [("2.29.3", True), ("2.30.7", False)], indirect=["release"])
def test_a_release_that_would_lose_gin_is_named(release, lacks):
    warnings = said(doctor({}, "--nccl", nccl.library(release)), "warning")
    assert ("no GPU-initiated networking" in warnings) == lacks


def test_few_descriptors_are_a_warning():
    command = launch.with_variables(
        ON_LOOPBACK, ["prlimit", "--nofile=1200", launch.ECHELON, "doctor", "--json"]
    )
    assert "about 100 peers -> ulimit -n" in said(launch.result_of(command)["findings"], "warning")


def test_a_vendors_plugin_is_noticed():
    assert "ECHELON_TRANSPORT=plugin:ofi" in said(doctor({"NCCL_NET_PLUGIN": "ofi"}), "warning")


def test_wrong_bytes_are_noticed():
    plugin = nccl.BUILD / "lib/libcorrupting-plugin.so"
    assert "not those that were sent" in said(doctor({}, "--plugin", plugin, status=1), "problem")


def test_it_shows_rdma_ports_and_their_gids(guest):
    findings = launch.result_of(launch.in_guest([launch.ECHELON, "doctor", "--json"]))["findings"]
    assert re.search(r"rxe1:1 is up .* \(RoCE v2\)", said(findings, "ok"))
    assert said(findings, "ok").count("to itself intact") == 2


def completed(*words):
    script = 'source <("$0" completion bash); COMP_WORDS=(echelon "$@"); COMP_CWORD=$#; _echelon'
    return launch.run(
        ["bash", "-c", script + '; echo "${COMPREPLY[@]}"', launch.ECHELON, *words]
    ).stdout.split()


def test_completion_offers_commands_and_their_flags():
    assert completed("do") == ["doctor"]
    assert completed("sim", "a.yaml", "--swe") == ["--sweep"]
    assert completed("plan", "--swe") == []


def test_every_command_has_an_example_and_prints_no_colour():
    commands = [word for word in completed("") if not word.startswith("-")]
    assert len(commands) > 10
    for command in commands:
        assert f"echelon {command}" in echelon(command, "--help").stdout.split("Example")[1]
    assert re.fullmatch(r"(echelon )?\d+\.\d+\.\d+\n", echelon("--version").stdout)
    result = echelon("sim", "examples/demo.yaml")
    assert not re.search("[\x1b\b]", result.stdout + result.stderr)
