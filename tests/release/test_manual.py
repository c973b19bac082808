"""What the README and the manual show must work as it is shown."""

import os
import re
import shlex
import shutil

import pytest

from tests.cli.test_commands import echelon
from tests.testbed import launch, nccl

PAGES = [nccl.ROOT / "README.md", *sorted((nccl.ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
MARK = "# Needs hardware"
SHORTER = {"TEST_SCHEDULES=10000": "TEST_SCHEDULES=2", "~/.cache/echelon": "$ECHELON_CACHE"}


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, (kind, text) in enumerate(FENCED.findall(page.read_text()))
        if kind == language and not text.startswith(MARK)
    ]


@pytest.fixture
def clone(tmp_path):
    """Looks like a built clone, in which a job has left a recording."""
    for name in ("build", "examples", "tests"):
        (tmp_path / name).symlink_to(nccl.ROOT / name)
    shutil.copytree(nccl.ROOT / "tests/formats/recording-v1", tmp_path / "recording")
    (tmp_path / "dev").write_text(f'#!/bin/sh\nexec {shlex.quote(str(nccl.ROOT / "dev"))} "$@"\n')
    (tmp_path / "dev").chmod(0o755)
    (tmp_path / "python").symlink_to("/usr/bin/python3")
    return tmp_path


@pytest.mark.parametrize("text", blocks("sh"))
def test_each_command_runs(text, clone, namespaces, request):
    if "libnccl.so" in text:
        request.getfixturevalue("release")
    if "./dev package" in text:
        request.getfixturevalue("portable_plugin")
    script = "\n".join(line for line in text.splitlines() if MARK not in line and "# Takes long" not in line)
    for long, short in SHORTER.items():
        script = script.replace(long, short)
    script = re.sub(r"echelon (sim|plan|replay) (?!.*--effort)", r"\g<0>--effort 0.1 ", script)
    variables = {
        "PATH": f"{clone}:{nccl.BUILD}/bin:{os.environ['PATH']}",
        "PYTHONPATH": nccl.ROOT / "python/src",
        "PYTEST_ADDOPTS": "--collect-only",  # This is that run already.
        "ECHELON_CACHE": nccl.CACHE,
    }
    shell = ["bash", "-eo", "pipefail", "-c", f"cd {shlex.quote(str(clone))}\n{script}"]
    launch.run(launch.Bed(0).around(launch.with_variables(variables, shell)))


@pytest.mark.parametrize("text", blocks("yaml"))
def test_each_file_opens(text, tmp_path):
    (tmp_path / "profiles").symlink_to(nccl.ROOT / "tests/formats/recording-v1")
    (tmp_path / "workload.txt").symlink_to(nccl.ROOT / "examples/traces/pipeline.txt")
    (tmp_path / "shown.yaml").write_text(text)
    if "jobs:" in text:
        assert "fair" in echelon("sim", tmp_path / "shown.yaml", "--policy", "fair").stdout
    else:
        assert "GPU" in echelon("topo", tmp_path / "shown.yaml").stdout


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_commands_in_prose_or_for_hardware_have_the_flags_that_are_shown():
    text = "".join(page.read_text() for page in PAGES)
    text = FENCED.sub(lambda block: block[0] if block[1] else "", text)  # Output has no language.
    shown = re.findall(r"(?:`|^|/|\d )echelon ([a-z]+)([^`\n|]*)", text, re.M)
    helps = {command: echelon(command, "--help").stdout for command, _ in shown}
    for command, rest in shown:
        assert f"echelon {command} " in helps[command]
        assert all(flag in helps[command] for flag in re.findall(r" (--[\w-]+)", rest)), command + rest
    benchmarks = launch.run(["env", "-C", nccl.ROOT, "/usr/bin/python3", "-m", "bench", "--help"]).stdout
    assert all(name in benchmarks for name in re.findall(r"\./dev bench (\w+)", text))
