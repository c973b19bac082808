"""Trains small models on two gloo ranks: unhinted, hinted with no plugin, and hinted with the recorder.

Usage: torch_job.py RECORDER FOLDER. FOLDER/RANK gets the rank's hints and operations, in order.
"""

import ctypes
import datetime
import hashlib
import os
import sys
import threading
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

import echelon
from echelon.torch import hint_ddp, hint_group, hint_schedule

RECORDER, FOLDER = sys.argv[1], Path(sys.argv[2])
ITERATIONS = 3
plugin_is_due = False


def note(event):
    os.write(1, f"{threading.get_native_id()} {event}\n".encode())


def watch(operation):
    """Notes what Python enqueues. Like NCCL, the first operation loads the plugin."""
    enqueue = getattr(dist.ProcessGroup, operation)

    def watched(*args, **kwargs):
        if plugin_is_due:
            ctypes.CDLL(RECORDER)
        note(operation)
        return enqueue(*args, **kwargs)

    setattr(dist.ProcessGroup, operation, watched)


def layer():
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh())
    module.register_forward_pre_hook(lambda *_: note("forward"))
    return module


def train(module, iteration):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(ITERATIONS):
        note("iteration")
        optimizer.zero_grad()
        iteration()
        optimizer.step()
    return [parameter.tolist() for parameter in module.parameters()]


def groups(hinted):
    first_only = dist.new_group([0])
    if hinted:
        hint_group(None, echelon.Role.GATHER)
        hint_group(first_only, echelon.Role.BLOCKING)


def fsdp2(hinted):
    mesh = init_device_mesh("cpu", (2,))
    model = fully_shard(layer(), mesh=mesh)
    if hinted:
        hint_group(mesh.get_group(), echelon.Role.GATHER)
    model(torch.randn(4, 8)).sum().backward()
    return [parameter.grad.to_local().tolist() for parameter in model.parameters()]


def on_a_gpu(hinted):
    """The default group has the backends that PyTorch chooses on a host with GPUs, where none was named."""
    assert dist.get_backend() == "undefined"
    with mock.patch("torch._C._get_accelerator", return_value=torch.device("cuda")):
        chosen = str(dist.distributed_c10d.BackendConfig(dist.get_backend()))
    with (
        mock.patch.dict(dist.distributed_c10d._world.pg_backend_config, {dist.group.WORLD: chosen}),
        mock.patch.multiple(torch.cuda, is_available=lambda: True, current_device=lambda: 3),
        mock.patch("torch.zeros", side_effect=lambda size, device: note(device) or torch.ones(size)),
    ):
        if hinted:
            hint_group(None, echelon.Role.BULK)


def ddp(hinted, mark=True):
    model = DistributedDataParallel(layer())
    if hinted:
        hint_ddp(model, mark=mark)
    return train(model, lambda: model(torch.randn(4, 8)).sum().backward())


def ddp_unmarked(hinted):
    return ddp(hinted, mark=False)


def ddp_with_many_passes(hinted):
    model = DistributedDataParallel(layer())
    if hinted:
        hint_ddp(model)
        hint_ddp(model)
    model.register_comm_hook(None, fp16_compress_hook)

    def iteration():
        with model.no_sync():
            model(torch.randn(4, 8)).sum().backward()
        (model(torch.randn(4, 8)) * model(torch.randn(4, 8))).sum().backward()
        with torch.no_grad():
            model(torch.randn(4, 8))

    return train(model, iteration)


def pipeline(hinted, kind, modules):
    rank, count = dist.get_rank(), 2 * len(modules)
    shapes = {"input_args": torch.ones(1, 8, requires_grad=True)}
    shapes["output_args"] = shapes["input_args"]
    stages = [
        pipelining.PipelineStage(module, 2 * chunk + rank, count, torch.device("cpu"), **shapes)
        for chunk, module in enumerate(modules)
    ]
    schedule = kind(stages if len(stages) > 1 else stages[0], 4, loss_fn=mse_loss)
    if hinted:
        hint_schedule(schedule)
        hint_schedule(schedule)

    def iteration():
        batch = torch.randn(4, 8, requires_grad=True)
        return schedule.step(batch) if rank == 0 else schedule.step(target=batch)

    return train(torch.nn.ModuleList(modules), iteration)


def interleaved(hinted):
    return pipeline(hinted, pipelining.ScheduleInterleaved1F1B, [layer(), layer()])


def ddp_in_1f1b(hinted):
    own_group, _ = dist.new_subgroups(1)
    model = DistributedDataParallel(layer(), process_group=own_group)
    model.register_comm_hook(own_group, fp16_compress_hook)
    if hinted:
        hint_ddp(model)
    return pipeline(hinted, pipelining.Schedule1F1B, [model])


def run_rank(rank):
    global plugin_is_due
    os.dup2(os.open(FOLDER / str(rank), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group(None, f"file://{FOLDER}/store", timeout, world_size=2, rank=rank)
    for operation in ("allreduce", "send", "recv"):
        watch(operation)
    for mode in ("unhinted", "absent", "heard"):
        assert not echelon.available()
        plugin_is_due = mode == "heard"
        for case in (
            groups,
            fsdp2,
            on_a_gpu,
            ddp,
            ddp_unmarked,
            ddp_with_many_passes,
            interleaved,
            ddp_in_1f1b,
        ):
            note(f"case {mode} {case.__name__}")
            torch.manual_seed(rank)
            weights = case(hinted=mode != "unhinted")
            note(f"result {hashlib.sha256(repr(weights).encode()).hexdigest()}")
    dist.barrier()
    dist.destroy_process_group()


# Forked, so that PyTorch is imported once.
torch.multiprocessing.start_processes(run_rank, nprocs=2, start_method="fork")
