"""Hints for PyTorch. They are roles and marks only, as a deadline would replace the learned order."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from echelon._hints import Role, available, mark_iteration, role

if TYPE_CHECKING:
    from torch.distributed.pipelining.schedules import PipelineScheduleMulti, PipelineScheduleSingle
    from torch.nn.parallel import DistributedDataParallel

__all__ = ["hint_ddp", "hint_group", "hint_schedule"]


class _Step(threading.local):
    running = False  # Whether this thread is in the step of a hinted schedule.
    heard = False  # Asked once a step, since a miss is too slow to repeat for every send.


_step = _Step()


def hint_group(group: dist.ProcessGroup | None, group_role: Role) -> None:
    """Gives a role to a group's communicator; None is the default group. Every member must call it."""
    group_role = Role(group_role)
    if dist.get_rank(group) < 0:
        return
    token = torch.zeros(1, device=_device_of(group))
    # The first may create the communicator, and so load the plugin. Neither depends on available(),
    # because ranks that disagreed about it would hang.
    dist.all_reduce(token, group=group)
    with role(group_role):
        dist.all_reduce(token, group=group)


def hint_ddp(model: DistributedDataParallel, *, mark: bool = True) -> None:
    """Makes the model's group bulk and marks its iterations. Every member of the group must call it."""
    if not isinstance(model, torch.nn.parallel.DistributedDataParallel):
        raise TypeError(f"expected a DistributedDataParallel, not {type(model).__name__}")
    # The role stays with the communicator, which leaves DDP's one comm hook to the user.
    hint_group(model.process_group, Role.BULK)
    if not mark or _hinted_before(model):
        return
    marker = _IterationMarker()
    model.register_forward_pre_hook(marker.before_forward)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.register_post_accumulate_grad_hook(marker.after_gradient)


def hint_schedule(schedule: PipelineScheduleSingle | PipelineScheduleMulti, *, mark: bool = True) -> None:
    """Makes a pipeline's sends blocking, and marks each step. DDP gives no marks inside a step."""
    step = schedule.step
    if _hinted_before(schedule):
        return
    _hint_pipeline_sends()

    @functools.wraps(step)
    def hinted_step(*args: Any, **kwargs: Any) -> Any:
        nested = _step.running
        if mark and not nested:
            mark_iteration()
        _step.running, _step.heard = True, available()
        try:
            return step(*args, **kwargs)
        finally:
            _step.running = nested

    schedule.step = hinted_step


def _device_of(group: dist.ProcessGroup | None) -> torch.device:
    """Where a tensor must be to go through the group's NCCL communicator, or failing that through any."""
    # Like "cpu:gloo,cuda:nccl". It is set even where no backend was named, and get_backend() is "undefined".
    backends = dict(pair.split(":") for pair in dist.get_backend_config(group).split(","))
    if "nccl" in backends.get("cuda", "") and torch.cuda.is_available():
        bound = getattr(group or dist.group.WORLD, "bound_device_id", None)
        return bound or torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu" if "cpu" in backends else next(iter(backends)))


class _IterationMarker:
    """Marks the first forward pass after gradients were reduced, however many passes an iteration has."""

    def __init__(self) -> None:
        self._reduces = False
        self._ended = True

    def before_forward(self, model: DistributedDataParallel, _inputs: object) -> None:
        if not torch.is_grad_enabled():
            return
        if self._ended and not _step.running:
            mark_iteration()
        self._ended = False
        self._reduces = model.require_backward_grad_sync  # False under no_sync().

    def after_gradient(self, _parameter: torch.Tensor) -> None:
        self._ended = self._reduces


def _hint_pipeline_sends() -> None:
    """Wraps the one function through which schedules send.

    A role around the whole step would also stick to DDP's and FSDP's communicators, and hint_group() would
    miss those that PyTorch makes for pairs of ranks.
    """
    from torch.distributed.pipelining import schedules

    # It is private. Without it, the plugin's default for sends is blocking too.
    send: Any = getattr(schedules, "_batch_p2p", None)
    if send is None or _hinted_before(schedules):
        return

    @functools.wraps(send)
    def hinted_send(*args: Any, **kwargs: Any) -> Any:
        if not (_step.running and _step.heard):
            return send(*args, **kwargs)
        with role(Role.BLOCKING):
            return send(*args, **kwargs)

    schedules._batch_p2p = hinted_send


def _hinted_before(target: Any) -> bool:
    before = hasattr(target, "_echelon_hinted")
    target._echelon_hinted = True
    return before
