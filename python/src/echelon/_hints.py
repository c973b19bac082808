"""The hints of echelon/hints.h, made to nest."""

from __future__ import annotations

import enum
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from echelon import _plugin


class Role(enum.IntEnum):
    """What a communicator carries, most urgent first."""

    NONE = 0  # Suspends an outer hint.
    BLOCKING = 1  # Computation waits for it: activations, all-to-alls.
    GATHER = 2  # Fetched ahead of its use.
    BULK = 3  # Needed at the iteration's end: gradients.


class _InForce(threading.local):
    """The plugin cannot be asked for the hint that an inner one replaces."""

    role = Role.NONE
    deadline = -1.0


_in_force = _InForce()


def available() -> bool:
    """Whether hints are heard. NCCL loads the plugin with its first communicator."""
    return _plugin.find() is not None


def mark_iteration() -> None:
    """The process's next operation is an iteration's first."""
    if plugin := _plugin.find():
        plugin.mark_iteration()


@contextmanager
def role(role: Role) -> Iterator[None]:
    """Every communicator that this thread uses inside keeps the role from then on."""
    outer = _in_force.role
    _set_role(Role(role))
    try:
        yield
    finally:
        _set_role(outer)


@dataclass(frozen=True)
class Flow:
    """An EchelonFlow: transfers whose ideal finishes depend on each other. Times are in seconds."""

    reference: float
    """When its first transfer starts, from the iteration's start."""
    arrangement: Sequence[float]
    """Each transfer's ideal finish, from the reference."""
    slack: float = 0.0
    """How late it may be without lengthening the iteration."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arrangement", tuple(self.arrangement))
        if not self.arrangement:
            raise ValueError("a flow's arrangement needs at least one transfer")
        _check_time("reference", self.reference)
        _check_time("slack", self.slack)
        for index, finish in enumerate(self.arrangement):
            _check_time(f"arrangement[{index}]", finish)

    @contextmanager
    def transfer(self, index: int) -> Iterator[None]:
        """What this thread enqueues inside is that transfer, counted from 0."""
        if not 0 <= index < len(self.arrangement):
            raise IndexError(f"the flow has transfers 0 to {len(self.arrangement) - 1}, not {index}")
        outer = _in_force.deadline
        _set_deadline(float(self.reference + self.arrangement[index] + self.slack))
        try:
            yield
        finally:
            _set_deadline(outer)


def _check_time(name: str, seconds: float) -> None:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"a flow's {name} must be a finite number of seconds, 0 or more, not {seconds!r}")


def _set_role(role: Role) -> None:
    _in_force.role = role
    if plugin := _plugin.find():
        plugin.set_role(role)


def _set_deadline(seconds: float) -> None:
    _in_force.deadline = seconds
    # Deadlines are many, and count from a mark, which always looks for the plugin.
    if plugin := _plugin.find(trust_miss_for=1):
        plugin.set_deadline(seconds)
