"""One PyTorch rank. It prints a digest of each case's results, which no transport may change."""

import datetime
import hashlib
import json
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

import echelon
from echelon.torch import hint_ddp, hint_schedule

RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])
HINTED = "--hints" in sys.argv
WIDTH = 1024
GPU = torch.device("cuda", RANK % torch.cuda.device_count())


def random(*shape):
    return torch.randn(*shape, device=GPU)


def layers(count):
    return torch.nn.Sequential(
        *(torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(count))
    ).to(GPU)


def train(module, iterations, iteration):
    optimizer = torch.optim.SGD(module.parameters(), lr=1e-3)
    for _ in range(iterations):
        optimizer.zero_grad()
        iteration()
        optimizer.step()
    return list(module.parameters())


def collectives():
    results = []
    for count in (2, 2048, 1 << 18, 1 << 23):
        for kind in (torch.float32, torch.bfloat16):
            data = random(count).to(kind)
            summed, copied, exchanged = data.clone(), data.clone(), torch.empty_like(data)
            gathered, scattered = data.new_empty(2 * count), data.new_empty(count // 2)
            dist.all_reduce(summed)
            dist.broadcast(copied, 1)
            dist.all_to_all_single(exchanged, data)
            dist.all_gather_into_tensor(gathered, data)
            dist.reduce_scatter_tensor(scattered, data)
            results += [summed, copied, exchanged, gathered, scattered]
    return results


def cuda_graph():
    data = random(1 << 18)
    dist.all_reduce(data)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), echelon.role(echelon.Role.GATHER if HINTED else echelon.Role.NONE):
        dist.all_reduce(data)
        data.mul_(0.25).add_(RANK)
    for _ in range(8):
        graph.replay()
    torch.cuda.synchronize()
    return [data]


def ddp():
    model = DistributedDataParallel(layers(4), bucket_cap_mb=4)
    if HINTED:
        hint_ddp(model)
    return train(model, 12, lambda: model(random(32, WIDTH)).square().mean().backward())


def fsdp():
    model = layers(3)
    for module in (*model, model):
        fully_shard(module)
    shards = train(model, 6, lambda: model(random(32, WIDTH)).square().mean().backward())
    return [shard.to_local() for shard in shards]


def pipeline():
    """Two stages, beside an all-reduce on a communicator of its own that competes with their sends."""
    module, rivals = layers(2), dist.new_group([0, 1])
    shape = torch.ones(256, WIDTH, device=GPU, requires_grad=True)
    stage = pipelining.PipelineStage(module, RANK, 2, GPU, input_args=shape, output_args=shape)
    schedule = pipelining.Schedule1F1B(stage, 4, loss_fn=mse_loss)
    if HINTED:
        hint_schedule(schedule)
    bulk = random(1 << 22)
    dist.all_reduce(bulk, group=rivals)

    def iteration():
        reducing = dist.all_reduce(bulk.mul_(0.5), group=rivals, async_op=True)
        batch = random(1024, WIDTH).requires_grad_()
        schedule.step(batch) if RANK == 0 else schedule.step(target=batch)
        reducing.wait()

    return [*train(module, 30, iteration), bulk]


def aborts():
    data = random(1 << 20)
    for _ in range(3):
        group = dist.new_group([0, 1])
        dist.all_reduce(data, group=group)
        torch.cuda.synchronize()
        dist.barrier()
        dist.distributed_c10d._abort_process_group(group)
    return [data]


def exchanges():
    results = []
    for count in (4, 4096, 1 << 22):
        data = random(count)
        exchanged, gathered = torch.empty_like(data), data.new_empty(RANKS * count)
        dist.all_to_all_single(exchanged, data)
        dist.all_gather_into_tensor(gathered, data)
        results += [exchanged, gathered]
    return results


def digest_of(tensors):
    digest = hashlib.sha256()
    for tensor in tensors:
        assert tensor.isfinite().all()
        digest.update(tensor.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()


torch.cuda.set_device(GPU)
dist.init_process_group(
    "nccl", os.environ["STORE"], datetime.timedelta(seconds=60), world_size=RANKS, rank=RANK
)
for case in (collectives, cuda_graph, ddp, fsdp, pipeline, aborts, exchanges):
    if case.__name__ in sys.argv:
        torch.manual_seed(RANK)
        began = time.monotonic()
        result = {"case": case.__name__, "digest": digest_of(case()), "heard": echelon.available()}
        print(json.dumps({**result, "seconds": time.monotonic() - began}), flush=True)
dist.destroy_process_group()
