"""The dashboard and the alert rules, against a real Prometheus that scrapes a real job."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import pytest
import yaml

from tests.conftest import unavailable
from tests.testbed import launch, nccl

DEPLOY = nccl.ROOT / "packaging/deploy"
PROMTOOL = nccl.CACHE / "prometheus/usr/bin/promtool"
PROMETHEUS = nccl.CACHE / "prometheus/usr/bin/prometheus"
EXPORTER = nccl.CACHE / "prometheus-node-exporter/usr/bin/prometheus-node-exporter"
DASHBOARD = json.loads((DEPLOY / "dashboard.json").read_text())
RULES = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]
ANY_PORT = "--web.listen-address=127.0.0.1:0"


def need(*programs):
    for program in programs:
        if not program.exists():
            unavailable(f"{program.name} is not installed; ./dev test fetches it")


def eventually(look, what, seconds=180):
    limit = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < limit, f"nothing came of {what}"
        time.sleep(0.2)
    return found


@contextmanager
def running(command, log):
    """Gives a function that reads the log, and fails if the program has ended."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=launch.clean_environment(), stdout=output, stderr=output, start_new_session=True
        )

    def read():
        assert process.poll() is None, log.read_text()
        return log.read_text()

    try:
        yield read
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def address_in(read):
    return eventually(lambda: re.search(r'"Listening on" address=(\S+)\s', read()), "listening")[1]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Calls the API of a Prometheus that has the rules, and has seen both ranks' gain."""
    need(PROMETHEUS, EXPORTER)
    if (release := nccl.newest()) is None:
        unavailable("NCCL is not installed; ./dev fetches it where micromamba, mamba or conda is")
    folder = tmp_path_factory.mktemp("monitoring")
    (folder / "metrics").mkdir()
    variables = launch.through("tcp") | {
        "NCCL_SOCKET_IFNAME": "lo",
        "ECHELON_TCP_PACE": "200Mbps",
        "ECHELON_POLICY": "compare",
        "ECHELON_METRICS": folder / "metrics",
        "ECHELON_SHARED": folder / "shared",
    }
    play = ["play", nccl.ROOT / "examples/blocking-allreduce.yaml", "--iterations", 100_000, "--scale", 0.05]
    collectors = ["--collector.disable-defaults", "--collector.textfile"]
    exporter = [EXPORTER, ANY_PORT, *collectors, f"--collector.textfile.directory={folder}/metrics"]
    prometheus = [PROMETHEUS, ANY_PORT, f"--config.file={folder}/config", f"--storage.tsdb.path={folder}/db"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ExitStack() as stack:
        job = stack.enter_context(running(launch.rig(release, variables, *play), folder / "job.log"))
        target = address_in(stack.enter_context(running(exporter, folder / "exporter.log")))
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "alerts.yaml")],
            "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "config").write_text(json.dumps(config))
        server = stack.enter_context(running(prometheus, folder / "prometheus.log"))
        address = address_in(server)
        eventually(lambda: "Server is ready" in server(), "starting Prometheus")

        def ask(path, **parameters):
            job()
            url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
            with direct.open(url, timeout=120) as reply:
                return json.load(reply)["data"]

        series_of(ask, "count(echelon_gain_ratio) == 2")
        yield ask


def series_of(ask, query):
    return eventually(lambda: ask("query", query=query)["result"], query)


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_each_query_of_the_dashboard_returns_the_job(ask, panel):
    for target in panel["targets"]:
        query = target["expr"].replace("$__rate_interval", "5m")
        for series in series_of(ask, query.replace("$job", "sharded")):
            assert series["metric"]["job_name"] == "sharded"
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(series["metric"])
            assert 0 <= float(series["value"][1]) < float("inf")
        assert ask("query", query=query.replace("$job", "another"))["result"] == []


def test_the_dashboard_lists_the_jobs(ask):
    (variable,) = (one for one in DASHBOARD["templating"]["list"] if one["name"] == "job")
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert ask(f"label/{label}/values", **{"match[]": series}) == ["sharded"]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.get("alert") or rule["record"])
def test_each_rule_runs_and_names_only_series_that_exist(ask, rule):
    ask("query", query=rule["expr"])
    names = set(re.findall(r"[\w:]*(?:echelon|node)_[\w:]+", rule["expr"]))
    assert names
    for name in names | {rule.get("record", "up")}:
        series_of(ask, name)


def test_the_rules_match_each_process_with_its_file(ask):
    alive = "echelon_gain_ratio and on (instance, pid_namespace, process) process:echelon_alive"
    series_of(ask, f"count({alive}) == 2")


def test_the_rules_pass_their_own_tests():
    need(PROMTOOL)
    launch.run([PROMTOOL, "check", "rules", DEPLOY / "alerts.yaml"])
    launch.run([PROMTOOL, "test", "rules", DEPLOY / "alerts-test.yaml"])


def test_those_tests_see_each_alert_fire_and_not_fire():
    tests = yaml.safe_load((DEPLOY / "alerts-test.yaml").read_text())["tests"]
    seen = {(one["alertname"], bool(one["exp_alerts"])) for test in tests for one in test["alert_rule_test"]}
    assert seen == {(rule["alert"], fires) for rule in RULES if "alert" in rule for fires in (False, True)}
