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
    assert "about 240 peers -> ulimit -n" in said(launch.result_of(command)["findings"], "warning")


def configured(variables):
    command = [launch.ECHELON, "doctor", "--json"]
    result = launch.run(launch.with_variables({"ECHELON_TRANSPORT": "tcp"} | variables, command))
    return json.loads(result.stdout)["findings"]


def test_the_file_in_home_is_read_with_a_warning_that_older_releases_go_by_the_account(tmp_path):
    (tmp_path / ".nccl.conf").write_text("NCCL_SOCKET_IFNAME=lo\n")
    findings = configured({"HOME": tmp_path})
    assert [one["subject"] for one in findings if one["subject"].startswith("device")] == ["device lo"]
    assert f"export NCCL_CONF_FILE={tmp_path}/.nccl.conf" in said(findings, "warning")


def test_the_environment_comes_first_then_the_users_file_then_the_systems(namespaces, tmp_path):
    (tmp_path / "user").write_text("#A=1\nno equals\n\nB=1\nC=1\nNCCL_SOCKET_IFNAME==lo")
    (tmp_path / ".nccl.conf").write_text("NCCL_NET=passed-over\n")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nccl.conf").write_text("NCCL_SOCKET_IFNAME=absent\nC=2\nNCCL_NET=IB\n")
    variables = {"NCCL_CONF_FILE": tmp_path / "user", "HOME": tmp_path, "B": 0, "ECHELON_TRANSPORT": "tcp"}
    script = f"mount --bind {tmp_path}/etc /etc && {launch.ECHELON} doctor --json"
    result = launch.run(launch.Bed(0).around(launch.with_variables(variables, ["sh", "-c", script])), 1)
    findings = json.loads(result.stdout)["findings"]
    assert [one["text"] for one in findings[:2]] == [
        f"{tmp_path}/user sets C, NCCL_SOCKET_IFNAME",
        "/etc/nccl.conf sets NCCL_NET",
    ]
    assert said(findings, "problem").startswith("it is 'IB'")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"\xef\xbb\xbfA=1", "byte-order mark"),
        ("A=1".encode("utf-16"), "UTF-16"),
        (b"export A=1", "`export`"),
        (b"A = 1", "as the name"),
        (b"A=1\r\n", "carriage return"),
        (b"A=1 ", "spaces"),
        (b'A="1"', "quotes"),
        (b"A=1 # one", "comment"),
    ],
)
def test_a_line_that_nccl_misreads_is_named(line, cause, tmp_path):
    (tmp_path / "conf").write_bytes(line)
    assert re.search(f"conf:1: .*{cause}", said(doctor({"NCCL_CONF_FILE": tmp_path / "conf"}), "warning"))


def test_a_chosen_file_that_is_absent_or_endless_is_named(tmp_path):
    assert "absent cannot be read" in said(doctor({"NCCL_CONF_FILE": tmp_path / "absent"}), "warning")
    assert "larger than the limit" in said(doctor({"NCCL_CONF_FILE": "/dev/zero"}, status=1), "problem")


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
