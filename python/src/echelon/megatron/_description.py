"""Turns Megatron-LM's arguments into a described job."""

from __future__ import annotations

import json
import math
import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echelon._describing import DescriptionError, divide, world_size_of
from echelon.megatron._arguments import flag, read, refusal
from echelon.megatron._model import model_of, weights_of
from echelon.megatron._stages import stages_of

_ZERO_STAGES = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
_ATTENTION = {"auto": None, "flash": "flash", "fused": "flash", "unfused": "standard", "local": "standard"}


def describe(
    arguments: Namespace | Sequence[str],
    *,
    world_size: int | None = None,
    name: str = "megatron",
    tflops: float | None = None,
    ignore: Sequence[str] = (),
) -> dict[str, Any]:
    """A scenario of one job, from Megatron-LM's parsed arguments or its command line.

    `world_size` defaults to the parsed arguments', then to $WORLD_SIZE. `tflops` is what one GPU sustains.
    The job is described as if the arguments named in `ignore` were absent.
    """
    args = read(arguments, ignore)
    parallel = _parallel(
        args, world_size_of(getattr(args, "world_size", None) if world_size is None else world_size)
    )
    batch = _batch(args, parallel["dp"])
    model = model_of(args)
    split, chunks = stages_of(args)
    if len(set(split)) > 1:
        parallel["split"] = split
    schedule = _schedule(args, chunks, batch["global"] // batch["micro"] // parallel["dp"])
    job = {
        "name": name,
        "model": model,
        "parallel": parallel,
        "batch": batch,
        "schedule": schedule,
        "recompute": _recompute(args, math.ceil(max(split) / chunks)),
        "precision": _precision(args),
        "gradient_precision": "fp32" if _gradient_bytes(args) == 4 else "bf16",
        "overlap": _overlap(args),
        "gradients": _gradients(args, model, parallel["dp"]),
    }
    if args.fp8_param_gather:
        job["parameter_precision"] = "fp8"
    attention = _ATTENTION[_choice(args, "attention_backend", list(_ATTENTION))]
    if attention or args.use_flash_attn:
        job["attention"] = attention or "flash"
    values = args.micro_batch_size * args.seq_length * args.hidden_size // args.context_parallel_size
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
    ignore: Sequence[str] = (),
) -> None:
    """Writes what describe() returns as JSON, which is also YAML."""
    scenario = describe(arguments, world_size=world_size, name=name, tflops=tflops, ignore=ignore)
    Path(path).write_text(json.dumps(scenario, indent=2) + "\n")


def _parallel(args: Namespace, world_size: int) -> dict[str, Any]:
    pp, tp, cp = (
        args.pipeline_model_parallel_size,
        args.tensor_model_parallel_size,
        args.context_parallel_size,
    )
    dp = divide(world_size, "the world size", pp * tp * cp, "pipeline x tensor x context parallel size")
    for name in ("tensor_parallel_num_weight_shards", "expert_tensor_parallel_num_weight_shards"):
        if getattr(args, name) not in (None, tp) and (args.num_experts or not name.startswith("expert")):
            raise refusal(name, "weights have as many shards as --tensor-model-parallel-size")
    if args.fp32_residual_connection and tp > 1 and _value_bytes(args) == 2:
        raise refusal("fp32_residual_connection", "shards exchange values as wide as those between stages")
    parallel = {"pp": pp, "dp": dp, "tp": tp, **_experts(args, dp * cp), "zero": _zero(args)}
    parallel["sequence_parallel"] = args.sequence_parallel and tp > 1
    if cp > 1:
        parallel["cp"] = cp
    if args.use_tp_pp_dp_mapping:
        if parallel["ep"] > 1:
            raise refusal("use_tp_pp_dp_mapping", "experts are divided among neighbouring replicas")
        parallel["order"] = "tp-cp-pp-dp"
    if (groups := args.num_distributed_optimizer_instances) > 1 and parallel["zero"] > 0:
        parallel["shard"] = divide(dp * cp, "the replicas", groups, "--num-distributed-optimizer-instances")
    if args.create_all_gather_group:
        parallel["fsdp_communicators"] = 2
    if args.use_torch_fsdp2 and args.torch_fsdp2_no_reshard_after_forward:
        parallel["reshard"] = False
    return parallel


def _experts(args: Namespace, replicas: int) -> dict[str, int]:
    ep, tp = args.expert_model_parallel_size, args.tensor_model_parallel_size
    are_whole = bool(args.num_experts) and args.expert_tensor_parallel_size not in (None, tp)
    if are_whole and (args.expert_tensor_parallel_size != 1 or ep % tp or not args.sequence_parallel):
        raise refusal(
            "expert_tensor_parallel_size",
            "experts have the other layers' tensor shards, or else are whole and spread over all of those, "
            "with --sequence-parallel",
        )
    if ep > 1:
        divide(args.num_experts or 1, "--num-experts", ep, "--expert-model-parallel-size")
        divide(
            replicas * (tp if are_whole else 1), "the data-parallel size", ep, "--expert-model-parallel-size"
        )
        if args.moe_token_dispatcher_type != "alltoall":
            raise DescriptionError(
                f"cannot describe --moe-token-dispatcher-type {args.moe_token_dispatcher_type}, only alltoall"
            )
    return {"ep": ep, "etp": 1} if are_whole else {"ep": ep}


def _overlap(args: Namespace) -> dict[str, bool]:
    if args.delay_wgrad_compute and not args.overlap_moe_expert_parallel_comm:
        raise refusal("delay_wgrad_compute", "a pass forms its weights' gradients at once")
    is_fsdp = _zero(args) == 3
    overlap = {"tp": args.tp_comm_overlap, "ep": args.overlap_moe_expert_parallel_comm}
    overlap |= {
        "gradients": args.overlap_grad_reduce or is_fsdp,
        "parameters": args.overlap_param_gather or is_fsdp,
    }
    if args.context_parallel_size > 1:
        given = args.cp_comm_type or ["p2p"]
        kinds = {kind.replace("_", "") for kind in ([given] if isinstance(given, str) else given)}
        if kinds not in ({"p2p"}, {"allgather"}):
            raise refusal("cp_comm_type", "every layer passes keys and values round a ring, or gathers them")
        overlap["cp"] = kinds == {"p2p"}
    return overlap


def _zero(args: Namespace) -> int:
    if args.use_torch_fsdp2:
        return 3
    if args.use_megatron_fsdp or args.use_custom_fsdp:
        return _ZERO_STAGES[_choice(args, "data_parallel_sharding_strategy", list(_ZERO_STAGES))]
    return 1 if args.use_distributed_optimizer else 0


def _recompute(args: Namespace, layers_in_a_chunk: int) -> str:
    if not (args.recompute_activations or args.recompute_granularity):
        return "none"
    if args.recompute_activations or _choice(args, "recompute_granularity", ["selective", "full"]) != "full":
        if set(args.recompute_modules or ()) - {"core_attn"}:
            raise refusal("recompute_modules", "selective recomputation is of core_attn alone")
        return "selective"
    # The uniform method recomputes every layer, whatever the size of its units.
    if args.recompute_method != "uniform" and (args.recompute_num_layers or math.inf) < layers_in_a_chunk:
        raise refusal("recompute_num_layers", "full recomputation is of every layer")
    return "full"


def _precision(args: Namespace) -> str:
    if _value_bytes(args) == 4:
        if args.fp8_format:
            raise refusal("fp8_format", "8-bit arithmetic goes with --bf16 or --fp16")
        return "fp32"
    return "fp8" if args.fp8_format else "bf16" if args.bf16 else "fp16"


def _choice(args: Namespace, name: str, choices: Sequence[str]) -> str:
    chosen: str = getattr(args, name)
    if chosen not in choices:
        raise DescriptionError(f"{flag(name)} must be one of {', '.join(choices)}, not {chosen}")
    return chosen


def _batch(args: Namespace, replicas: int) -> dict[str, int]:
    least = args.micro_batch_size * replicas
    size = args.global_batch_size or least
    divide(size, "--global-batch-size", least, "micro-batch x data-parallel size")
    return {"global": size, "micro": args.micro_batch_size}


def _schedule(args: Namespace, chunks: int, micro_batches: int) -> dict[str, Any]:
    stages = args.pipeline_model_parallel_size
    if chunks == 1:
        return {"kind": "1f1b"}
    if args.no_overlap_p2p_communication:
        raise refusal("no_overlap_p2p_communication", "an interleaved stage computes while it sends")
    if args.microbatch_group_size_per_virtual_pipeline_stage not in (None, stages):
        raise refusal(
            "microbatch_group_size_per_virtual_pipeline_stage", "a chunk takes one micro-batch for each stage"
        )
    divide(micro_batches, "an interleaved replica's micro-batches", stages, "the stages")
    return {"kind": "interleaved", "chunks": chunks}


def _value_bytes(args: Namespace) -> int:
    return 2 if args.fp16 or args.bf16 else 4


def _gradient_bytes(args: Namespace) -> int:
    """A type is a word like fp32 on a command line, and like torch.float32 once parsed."""
    for chosen in (args.megatron_fsdp_grad_comm_dtype, args.megatron_fsdp_main_grads_dtype):
        if args.use_megatron_fsdp and chosen != "auto":
            return 4 if str(chosen).endswith("32") else 2
    widened = args.accumulate_allreduce_grads_in_fp32
    if args.bf16:
        widened = not args.grad_reduce_in_bf16 and (widened or str(args.main_grads_dtype).endswith("32"))
    # Neither FSDP heeds that.
    return 4 if widened and not (args.use_megatron_fsdp or args.use_torch_fsdp2) else _value_bytes(args)


def _gradients(args: Namespace, model: dict[str, Any], replicas: int) -> dict[str, Any]:
    width = _gradient_bytes(args)
    common, experts = weights_of(args, model)
    stages, tp = args.pipeline_model_parallel_size, args.tensor_model_parallel_size
    ranks, ep = stages * tp, args.expert_model_parallel_size
    # One rank's mean share. The experts' are reduced apart only under expert parallelism.
    holders = stages * (args.expert_tensor_parallel_size or tp) * ep
    common, experts = (common // ranks, experts // holders) if ep > 1 else ((common + experts) // ranks, 0)
    gradients: dict[str, Any] = {"size": common * width}
    if stages > 1:
        gradients["embedding"] = model["vocab"] * model["hidden"] // tp * width
    if experts:
        gradients["experts"] = experts * width
    if args.overlap_grad_reduce and _zero(args) < 3:
        if args.ddp_num_buckets:
            values = math.ceil((common + experts) / args.ddp_num_buckets)
        else:
            values = args.ddp_bucket_size or 1_000_000 * max(40, replicas)
        gradients["bucket"] = values * width
        if stages > 1:
            gradients["bucketed"] = "first"
    return gradients
