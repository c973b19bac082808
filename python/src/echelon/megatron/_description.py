"""Turns Megatron-LM's arguments into a described job."""

from __future__ import annotations

import json
import math
import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echelon.megatron._arguments import DescriptionError, flag, read

_ZERO_STAGES = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}


def describe(
    arguments: Namespace | Sequence[str],
    *,
    world_size: int | None = None,
    name: str = "megatron",
    tflops: float | None = None,
) -> dict[str, Any]:
    """A scenario of one job, from Megatron-LM's parsed arguments or its command line.

    `world_size` defaults to the parsed arguments', then to $WORLD_SIZE. `tflops` is what one GPU sustains.
    """
    args = read(arguments)
    parallel = _parallel(args, _world_size(args, world_size))
    batch = _batch(args, parallel["dp"])
    job = {
        "name": name,
        "model": _model(args),
        "parallel": parallel,
        "batch": batch,
        "schedule": _schedule(args, batch["global"] // batch["micro"] // parallel["dp"]),
        "recompute": _recompute(args),
        "gradients": _gradients(args, parallel["dp"]),
    }
    values = args.micro_batch_size * args.seq_length * args.hidden_size
    if parallel["sequence_parallel"]:
        values //= parallel["tp"]
    job["activation"] = values * (4 if args.fp32_residual_connection else _value_bytes(args))
    if parallel["ep"] > 1:
        job["alltoall"] = values * args.moe_router_topk * _value_bytes(args)
    if tflops is not None:
        if not 0 < tflops < math.inf:
            raise DescriptionError(f"--tflops must be above 0, not {tflops}")
        job["compute"] = {"tflops": tflops}
    return {"version": 1, "jobs": [job]}


def write_description(
    arguments: Namespace | Sequence[str],
    path: str | os.PathLike[str],
    *,
    world_size: int | None = None,
    name: str = "megatron",
    tflops: float | None = None,
) -> None:
    """Writes what describe() returns as JSON, which is also YAML."""
    scenario = describe(arguments, world_size=world_size, name=name, tflops=tflops)
    Path(path).write_text(json.dumps(scenario, indent=2) + "\n")


def _divide(whole: int, whole_name: str, part: int, part_name: str) -> int:
    if whole % part:
        raise DescriptionError(f"{whole_name} ({whole}) must be a multiple of {part_name} ({part})")
    return whole // part


def _world_size(args: Namespace, given: int | None) -> int:
    size = str(getattr(args, "world_size", os.environ.get("WORLD_SIZE")) if given is None else given)
    if not size.isdecimal() or int(size) < 1:
        raise DescriptionError("give the number of ranks, 1 or more, as --world-size or WORLD_SIZE")
    return int(size)


def _parallel(args: Namespace, world_size: int) -> dict[str, Any]:
    pp, tp = args.pipeline_model_parallel_size, args.tensor_model_parallel_size
    ep = args.expert_model_parallel_size
    dp = _divide(world_size, "the world size", pp * tp, "pipeline x tensor parallel size")
    if args.num_experts and args.expert_tensor_parallel_size not in (None, tp):
        raise DescriptionError("cannot describe an --expert-tensor-parallel-size other than the model's")
    if ep > 1:
        _divide(args.num_experts or 1, "--num-experts", ep, "--expert-model-parallel-size")
        _divide(dp, "the data-parallel size", ep, "--expert-model-parallel-size")
        if args.moe_token_dispatcher_type != "alltoall":
            raise DescriptionError(
                f"cannot describe --moe-token-dispatcher-type {args.moe_token_dispatcher_type}, only alltoall"
            )
    split = args.sequence_parallel and tp > 1
    return {"pp": pp, "dp": dp, "tp": tp, "ep": ep, "zero": _zero(args), "sequence_parallel": split}


def _zero(args: Namespace) -> int:
    if args.use_torch_fsdp2:
        return 3
    if args.use_megatron_fsdp:
        return _ZERO_STAGES[_choice(args, "data_parallel_sharding_strategy", list(_ZERO_STAGES))]
    return 1 if args.use_distributed_optimizer else 0


def _recompute(args: Namespace) -> str:
    if args.recompute_activations:
        return "selective"
    if args.recompute_granularity:
        return _choice(args, "recompute_granularity", ["selective", "full"])
    return "none"


def _choice(args: Namespace, name: str, choices: Sequence[str]) -> str:
    chosen: str = getattr(args, name)
    if chosen not in choices:
        raise DescriptionError(f"{flag(name)} must be one of {', '.join(choices)}, not {chosen}")
    return chosen


def _batch(args: Namespace, replicas: int) -> dict[str, int]:
    least = args.micro_batch_size * replicas
    size = args.global_batch_size or least
    _divide(size, "--global-batch-size", least, "micro-batch x data-parallel size")
    return {"global": size, "micro": args.micro_batch_size}


def _schedule(args: Namespace, micro_batches: int) -> dict[str, Any]:
    stages = args.pipeline_model_parallel_size
    layers = _divide(args.num_layers, "--num-layers", stages, "--pipeline-model-parallel-size")
    if chunk := args.num_layers_per_virtual_pipeline_stage:
        chunks = _divide(layers, "a stage's layers", chunk, "--num-layers-per-virtual-pipeline-stage")
    else:
        parsed = getattr(args, "virtual_pipeline_model_parallel_size", 1)
        chunks = args.num_virtual_stages_per_pipeline_rank or parsed
        _divide(layers, "a stage's layers", chunks, "--num-virtual-stages-per-pipeline-rank")
    if chunks == 1 or stages == 1:
        return {"kind": "1f1b"}
    _divide(micro_batches, "an interleaved replica's micro-batches", stages, "the stages")
    return {"kind": "interleaved", "chunks": chunks}


def _value_bytes(args: Namespace) -> int:
    return 2 if args.fp16 or args.bf16 else 4


def _block_width(args: Namespace) -> int:
    """The inner width of a feed-forward block, or of one expert."""
    default = args.hidden_size * 8 // 3 // 64 * 64 if args.swiglu else 4 * args.hidden_size
    return int((args.num_experts and args.moe_ffn_hidden_size) or args.ffn_hidden_size or default)


def _block_matrices(args: Namespace) -> int:
    return 3 if args.swiglu or args.quick_geglu else 2


def _vocabulary(args: Namespace) -> int:
    step = args.make_vocab_size_divisible_by * args.tensor_model_parallel_size
    return int(args.padded_vocab_size or math.ceil(args.vocab_size / step) * step)


def _model(args: Namespace) -> dict[str, int]:
    model = {
        "layers": args.num_layers,
        "hidden": args.hidden_size,
        "heads": args.num_attention_heads,
        "seq": args.seq_length,
        "vocab": _vocabulary(args),
        # Echelon's block has two matrices, so a gated one is given as the wider block of equal cost.
        "ffn": _block_width(args) * _block_matrices(args) // 2,
    }
    if args.num_experts:
        if args.moe_router_topk > args.num_experts:
            raise DescriptionError(f"--moe-router-topk ({args.moe_router_topk}) exceeds --num-experts")
        model.update(experts=args.num_experts, top_k=args.moe_router_topk)
    return model


def _parameters(args: Namespace) -> tuple[int, int]:
    """One rank's mean share of the common weights, and of those that expert parallelism divides.

    Biases and norms are left out: they are far below the 1/16 to which the plugin matches sizes.
    """
    hidden, heads, ep = args.hidden_size, args.num_attention_heads, args.expert_model_parallel_size
    head = args.kv_channels or _divide(hidden, "--hidden-size", heads, "--num-attention-heads")
    key_heads = args.num_query_groups if args.group_query_attention else heads
    layer = 2 * hidden * head * (heads + key_heads)
    if args.num_experts:
        shared_width = args.moe_shared_expert_intermediate_size or 0
        layer += hidden * (args.num_experts + _block_matrices(args) * shared_width)
    blocks = args.num_layers * (args.num_experts or 1) * _block_matrices(args) * hidden * _block_width(args)
    # A pipeline's last stage has its own copy of a tied embedding.
    tables = 2 if args.untie_embeddings_and_output_weights or args.pipeline_model_parallel_size > 1 else 1
    common = args.num_layers * layer + tables * _vocabulary(args) * hidden
    ranks = args.pipeline_model_parallel_size * args.tensor_model_parallel_size
    return (common // ranks, blocks // ranks // ep) if ep > 1 else ((common + blocks) // ranks, 0)


def _gradients(args: Namespace, replicas: int) -> dict[str, int]:
    widened = not args.grad_reduce_in_bf16 if args.bf16 else args.accumulate_allreduce_grads_in_fp32
    width = 4 if widened else _value_bytes(args)
    common, experts = _parameters(args)
    gradients = {"size": common * width}
    if experts:
        gradients["experts"] = experts * width
    if args.overlap_grad_reduce and _zero(args) < 3:
        if args.ddp_num_buckets:
            values = math.ceil((common + experts) / args.ddp_num_buckets)
        else:
            values = args.ddp_bucket_size or 1_000_000 * max(40, replicas)
        gradients["bucket"] = values * width
    return gradients
