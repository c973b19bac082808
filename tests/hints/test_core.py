"""The package's own hints, each case in a fresh process, since a plugin cannot be unloaded."""

import math
import sys
import textwrap

import pytest

import echelon
from tests.hints.conftest import SOURCE
from tests.testbed import launch

PRELUDE = """
import ctypes, sys, threading
from echelon import *
def load(): ctypes.CDLL(sys.argv[1])
"""


def hints_of(script, library):
    """What each thread gave, in the order of the threads' first hints."""
    variables = {"PYTHONPATH": SOURCE, "LD_LIBRARY_PATH": library.parent}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), library]
    threads = {}
    for line in launch.run(launch.with_variables(variables, command)).stdout.splitlines():
        thread, hint = line.split(" ", 1)
        threads.setdefault(thread, []).append(hint)
    return list(threads.values())


EVERY_HINT = """
mark_iteration()
with role(Role.BULK), Flow(1, [0.5]).transfer(0): pass
"""


def test_hints_do_not_load_the_plugin_and_are_heard_once_it_is_loaded(recorder):
    script = f"{EVERY_HINT}assert not available()\nload(){EVERY_HINT}assert available()"
    assert hints_of(script, recorder) == [["mark", "role 3", "deadline 1.5", "deadline -1", "role 0"]]


def test_a_plugin_without_the_table_counts_as_absent(tmp_path):
    library = tmp_path / "libnccl-net-echelon.so"
    launch.run(["gcc", "-shared", "-x", "c", "/dev/null", "-o", library])
    assert hints_of(f"load(){EVERY_HINT}assert not available()", library) == []


def test_the_outer_hint_returns_even_after_an_exception(recorder):
    script = """
    load()
    flow = Flow(reference=1, arrangement=[0.25, 0.5], slack=2)
    with role(Role.BULK), flow.transfer(0):
        try:
            with role(Role.GATHER), flow.transfer(1): raise KeyError
        except KeyError: pass
    """
    inner = ["role 2", "deadline 3.5", "deadline 3.25", "role 3"]
    assert hints_of(script, recorder) == [["role 3", "deadline 3.25", *inner, "deadline -1", "role 0"]]


def test_a_thread_does_not_return_to_another_threads_hint(recorder):
    script = """
    load()
    def other():
        with role(Role.BLOCKING), Flow(0, [2]).transfer(0): pass
    with role(Role.BULK), Flow(0, [1]).transfer(0):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
    """
    assert hints_of(script, recorder) == [
        ["role 3", "deadline 1", "deadline -1", "role 0"],
        ["role 1", "deadline 2", "deadline -1", "role 0"],
    ]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((-1, [1]), "reference"),
        ((0, []), "at least one"),
        ((0, [1, math.nan]), r"arrangement\[1\]"),
        ((0, [1], math.inf), "slack"),
    ],
)
def test_bad_flows_are_refused(arguments, named):
    with pytest.raises(ValueError, match=named):
        echelon.Flow(*arguments)


def test_bad_hints_are_refused_without_the_plugin_too():
    for index in (-1, 2):
        with pytest.raises(IndexError, match="0 to 1"), echelon.Flow(0, [1, 2]).transfer(index):
            pass
    with pytest.raises(ValueError, match="Role"), echelon.role(4):
        pass
