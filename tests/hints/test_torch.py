"""The PyTorch helpers under real DDP and pipeline schedules, on gloo."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from echelon import Role
from tests.hints.conftest import SOURCE
from tests.testbed import launch


@dataclass
class Case:
    events: list = field(default_factory=list)  # Each with the role in force on its thread.
    result: str = ""

    def only(self, *names):
        return [name for name, _ in self.events if name in names]

    def roles(self, *names):
        return [role for name, role in self.events if name in names]


def read_cases(path):
    cases, roles = {}, defaultdict(lambda: Role.NONE)
    for line in path.read_text().splitlines():
        thread, event, *words = line.split()
        if event == "case":
            case = cases[tuple(words)] = Case()
        elif event == "result":
            case.result = words[0]
            assert set(roles.values()) <= {Role.NONE}, "a role was left in force"
        elif event == "role":
            roles[thread] = Role(int(words[0]))
        else:
            case.events.append((event, roles[thread]))
    return cases


@pytest.fixture(scope="module")
def ranks(torch_python, recorder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    variables = {"PYTHONPATH": SOURCE, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
    job = [torch_python, Path(__file__).with_name("torch_job.py"), recorder, folder]
    launch.run(launch.with_variables(variables, job))
    return [read_cases(folder / str(rank)) for rank in range(2)]


def heard(ranks, name):
    return [cases["heard", name] for cases in ranks]


def test_weights_are_bit_for_bit_those_of_the_unhinted_run(ranks):
    for cases in ranks:
        for (_, name), case in cases.items():
            assert case.result == cases["unhinted", name].result, name


def test_operations_do_not_depend_on_the_plugin(ranks):
    operations = ("allreduce", "send", "recv")
    for cases in ranks:
        for name in {name for _, name in cases}:
            assert cases["absent", name].only(*operations) == cases["heard", name].only(*operations), name


def test_no_helper_gives_a_deadline(ranks):
    assert not any(case.only("deadline") for cases in ranks for case in cases.values())


def test_a_group_gets_its_role_though_its_first_operation_loads_the_plugin(ranks):
    member, outsider = heard(ranks, "groups")
    assert member.roles("allreduce") == [Role.NONE, Role.GATHER, Role.NONE, Role.BLOCKING]
    assert outsider.roles("allreduce") == [Role.NONE, Role.GATHER]


def test_groups_with_no_named_backend_get_their_role_on_their_own_device(ranks):
    for case in heard(ranks, "fsdp2"):
        assert case.roles("allreduce")[:2] == [Role.NONE, Role.GATHER]
    for case in heard(ranks, "on_a_gpu"):
        assert case.events == [("cuda:3", Role.NONE), ("allreduce", Role.NONE), ("allreduce", Role.BULK)]


@pytest.mark.parametrize(("name", "marks"), [("ddp", ["mark"]), ("ddp_unmarked", [])])
def test_ddp_is_bulk_and_marks_before_the_forward_pass(ranks, name, marks):
    for case in heard(ranks, name):
        assert case.roles("allreduce") == [Role.NONE, Role.BULK]
        assert case.only("iteration", "mark", "forward") == ["iteration", *marks, "forward"] * 3


def test_ddp_marks_once_for_many_passes_and_leaves_the_comm_hook_free(ranks):
    iteration = ["iteration", "mark", "forward", "forward", "forward", "allreduce", "forward"]
    for case in heard(ranks, "ddp_with_many_passes"):
        assert case.only(*iteration) == ["allreduce"] * 4 + iteration * 3


@pytest.mark.parametrize("name", ["interleaved", "ddp_in_1f1b"])
def test_a_schedule_marks_once_a_step_and_only_its_transfers_are_blocking(ranks, name):
    for case in heard(ranks, name):
        names = [event for event, _ in case.events]
        starts = [place for place, event in enumerate(names) if event == "iteration"]
        assert [place for place, event in enumerate(names) if event == "mark"] == [s + 1 for s in starts]
        # In the first step, stages also exchange their shapes.
        steady = Case(case.events[starts[1] :])
        assert set(steady.roles("send")) == set(steady.roles("recv")) == {Role.BLOCKING}
        assert set(steady.roles("forward")) == {Role.NONE}
        assert steady.roles("allreduce") == ([Role.NONE] * 2 if name == "ddp_in_1f1b" else [])
