"""Turns a configuration of torchtitan 0.2, or of its commit b5bcd76, into a described job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from echelon._describing import DescriptionError, divide, world_size_of

_MODELS = {
    "llama3 8b": "llama3-8b",
    "llama3 70b": "llama3-70b",
    "llama3 405b": "llama3-405b",
    "qwen3 8b": "qwen3-8b",
    "qwen3 32b": "qwen3-32b",
    "qwen3 30b-a3b": "qwen3-30b-a3b",
    "qwen3 235b-a22b": "qwen3-235b-a22b",
    "deepseek_v3 16b": "deepseek-v2-lite",
    "deepseek_v3 671b": "deepseek-v3",
}
_SCHEDULES = {"1f1b": "1f1b", "gpipe": "gpipe", "interleaved1f1b": "interleaved", "dualpipev": "dualpipe-v"}
_PRECISIONS = {"bfloat16": "bf16", "float32": "fp32"}
# In these sections, a key that is switched on must be either read or known to leave traffic and time alone.
_CHECKED = ("parallelism", "training", "fault_tolerance")
_PASSED_OVER = [
    "*.dataset*",
    "*.dataloader*",
    "*.max_norm",
    "*.steps",
    "*.gc_*",
    "*.seed",
    "*.deterministic",
    "*.dtype",
    "*.compile",
    "*cuda_graphs",
    "*.disable_loss_parallel",
    "*_less_layers",
    "*.context_parallel_load_balancer",
    "*.context_parallel_ptrr_mask_key",
    "*.spmd_backend",
    "*.enable_compiled_autograd",
    "*.pipeline_parallel_*",
    "*.num_pp_microbatches",
    "*.expert_tensor_parallel_degree",
    "*.context_parallel_rotate_method",
    "fault_tolerance.[!e]*",
]


class _Keys:
    """The configuration by dotted keys. It remembers those that were read."""

    def __init__(self, configuration: Mapping[str, Any], ignore: Sequence[str]) -> None:
        self._values = {
            f"{section}.{key}": value
            for section, table in configuration.items()
            if isinstance(table, Mapping)
            for key, value in table.items()
            if value is not None and f"{section}.{key}" not in ignore
        }
        self._read: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        value = self._values.get(key, default)
        if default is not None and type(value) is not type(default):
            raise DescriptionError(f"{key} must be like {default!r}, not {value!r}")
        return value

    def count(self, key: str, default: int) -> int:
        """-1 stands for the default."""
        value: int = self.get(key, -1)
        if value < 1 and value != -1:
            raise DescriptionError(f"{key} must be at least 1, not {value}")
        return default if value == -1 else value

    def choice(self, key: str, default: str, choices: Mapping[str, Any]) -> Any:
        chosen = self.get(key, default).lower()
        if chosen not in choices:
            raise _refusal(key, f"it is one of {', '.join(choices)}")
        return choices[chosen]

    def refuse_the_rest(self) -> None:
        for key, value in self._values.items():
            is_known = key in self._read or any(fnmatchcase(key, pattern) for pattern in _PASSED_OVER)
            if value and key.startswith(_CHECKED) and not is_known:
                raise _refusal(key, "nothing stands for it")


def _refusal(key: str, reason: str) -> DescriptionError:
    return DescriptionError(
        f"cannot describe {key}: in a description, {reason}. "
        f"To describe the job without it, add --ignore {key}"
    )


def describe(
    configuration: Mapping[str, Any],
    *,
    world_size: int | None = None,
    name: str = "torchtitan",
    model: str | None = None,
    fp8: bool = False,
    ignore: Sequence[str] = (),
) -> dict[str, Any]:
    """A scenario of one job. `model` is one of Echelon's, or a config.json."""
    keys = _Keys(configuration, ignore)
    parallel = _parallel(keys, world_size_of(world_size))
    sequence = keys.count("training.max_context_length", keys.count("training.seq_len", 2048))
    precision = keys.choice("training.mixed_precision_param", "bfloat16", _PRECISIONS)
    fp8 = fp8 or any(word in str(keys.get("model.converters")) for word in ("float8", "mx"))
    overlaps_tp = keys.get("parallelism.enable_async_tensor_parallel", False)
    job: dict[str, Any] = {
        "name": name,
        "model": {"from": model or _model(keys), "seq": sequence},
        "framework": "pytorch",
        "parallel": parallel,
        "batch": _batch(keys, parallel, sequence, "model_spec" in configuration),
        "schedule": _schedule(keys) if parallel["pp"] > 1 else "1f1b",
        "recompute": _recompute(keys, configuration),
        "precision": "fp8" if fp8 else precision,
        "gradient_precision": keys.choice("training.mixed_precision_reduce", "float32", _PRECISIONS),
        "overlap": {"tp": overlaps_tp or keys.get("compile.enable_async_tensor_parallel", False)},
        "gradients": {"accumulate": parallel["pp"] > 1},
    }
    linear = keys.get("quantize.linear", {}).get("float8", {})
    if fp8 and (
        linear.get("enable_fsdp_float8_all_gather") or keys.get("float8.enable_fsdp_float8_all_gather")
    ):
        job["parameter_precision"] = "fp8"
    if parallel["cp"] > 1:
        job["overlap"]["cp"] = keys.choice(
            "parallelism.context_parallel_rotate_method", "allgather", {"allgather": False, "alltoall": True}
        )
    if job["schedule"] == "dualpipe-v":
        job["overlap"]["ep"] = keys.get("parallelism.pipeline_parallel_expert_parallel_overlap", True)
    keys.refuse_the_rest()
    return {"version": 1, "jobs": [job]}


def _model(keys: _Keys) -> str:
    section = "model_spec" if "model_spec.name" in keys else "model"
    named = f"{keys.get(f'{section}.name', 'llama3')} {keys.get(f'{section}.flavor', 'debugmodel')}"
    if (known := _MODELS.get(named.lower().removesuffix("_flex").removesuffix("_varlen"))) is None:
        raise DescriptionError(
            f"the model {named} is not known; give its Hugging Face config.json as --model"
        )
    return known


def _parallel(keys: _Keys, world_size: int) -> dict[str, Any]:
    pp, tp, cp, ep = (
        keys.count(f"parallelism.{kind}_parallel_degree", 1)
        for kind in ("pipeline", "tensor", "context", "expert")
    )
    groups = keys.count("parallelism.data_parallel_replicate_degree", 1)
    shards = divide(world_size, "the world size", pp * tp * cp * groups, "the other parallel degrees")
    if keys.count("parallelism.data_parallel_shard_degree", shards) != shards:
        raise DescriptionError(
            f"with {world_size} ranks, parallelism.data_parallel_shard_degree must be {shards}"
        )
    keys.choice("parallelism.expert_parallel_comm_backend", "standard", {"standard": None})
    parallel: dict[str, Any] = {
        "pp": pp,
        "dp": groups * shards,
        "tp": tp,
        "cp": cp,
        "ep": ep,
        "zero": 3 if shards * cp > 1 else 0,
    }
    parallel["sequence_parallel"] = keys.get("parallelism.enable_sequence_parallel", True) and tp > 1
    if ep > 1:
        parallel["etp"] = keys.count("parallelism.expert_tensor_parallel_degree", 1)
    if groups > 1 and parallel["zero"] > 0:
        parallel["shard"] = shards * cp
    parallel["reshard"] = keys.choice(
        "parallelism.fsdp_reshard_after_forward",
        "default",
        {"default": pp == 1, "always": True, "never": False},
    )
    return parallel


def _batch(keys: _Keys, parallel: dict[str, Any], sequence: int, counts_tokens: bool) -> dict[str, int]:
    has_stages = parallel["pp"] > 1
    if counts_tokens:
        key = "training.num_tokens_per_microbatch_per_dp_rank"
        micro = divide(keys.count(key, 16384), key, sequence, "the context's length")
        local = micro * (keys.count("parallelism.num_pp_microbatches", 1) if has_stages else 1)
        key = "training.num_tokens_per_train_step"
        whole = divide(
            keys.count(key, local * parallel["dp"] * sequence), key, sequence, "the context's length"
        )
    else:
        local = keys.count("training.local_batch_size", 8)
        micro = keys.count("parallelism.pipeline_parallel_microbatch_size", 1) if has_stages else local
        key = "training.global_batch_size"
        whole = keys.count(key, local * parallel["dp"])
    if divide(whole, "the global batch", local * parallel["dp"], "the replicas' batches") > 1 and has_stages:
        raise _refusal(key, "a pipeline fills and drains once in an iteration")
    return {"global": whole, "micro": micro}


def _schedule(keys: _Keys) -> Any:
    for key in (
        "pipeline_parallel_layers_per_stage",
        "pipeline_parallel_schedule_csv",
        "pipeline_parallel_split_points",
    ):
        if keys.get(f"parallelism.{key}"):
            raise _refusal(
                f"parallelism.{key}", "the schedule is one of the usual ones, with its usual chunks"
            )
    return keys.choice("parallelism.pipeline_parallel_schedule", "1F1B", _SCHEDULES)


def _recompute(keys: _Keys, configuration: Mapping[str, Any]) -> Any:
    if "model_spec" not in configuration:
        return keys.choice(
            "activation_checkpoint.mode", "selective", {mode: mode for mode in ("none", "selective", "full")}
        )
    # The JSON does not name the kind, but each has keys of its own.
    if "activation_checkpoint.memory_budget" in keys:
        raise _refusal(
            "activation_checkpoint.memory_budget", "recomputation is of attention or of whole layers"
        )
    if not configuration.get("activation_checkpoint"):
        return "none"
    return "selective" if "activation_checkpoint.force_recompute_mm_shapes_by_fqns" in keys else "full"
