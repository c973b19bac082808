"""Reads those of Megatron-LM's arguments that shape its traffic, and refuses what no description can hold."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn


class DescriptionError(ValueError):
    """The arguments are incomplete or inconsistent, or ask for something that Echelon cannot describe."""


# With Megatron-LM's defaults.
_COUNTS = {
    "num_layers": None,
    "hidden_size": None,
    "ffn_hidden_size": None,
    "num_attention_heads": None,
    "num_query_groups": 1,
    "kv_channels": None,
    "seq_length": None,
    "encoder_num_layers": None,
    "encoder_seq_length": None,
    "vocab_size": None,
    "padded_vocab_size": None,
    "make_vocab_size_divisible_by": 128,
    "num_experts": None,
    "moe_router_topk": 2,
    "moe_ffn_hidden_size": None,
    "moe_shared_expert_intermediate_size": None,
    "micro_batch_size": None,
    "global_batch_size": None,
    "tensor_model_parallel_size": 1,
    "pipeline_model_parallel_size": 1,
    "expert_model_parallel_size": 1,
    "expert_tensor_parallel_size": None,
    "num_layers_per_virtual_pipeline_stage": None,
    "num_virtual_stages_per_pipeline_rank": None,
    "ddp_bucket_size": None,
    "ddp_num_buckets": None,
}
_WORDS = {
    "recompute_granularity": None,
    "data_parallel_sharding_strategy": "optim_grads_params",
    "moe_token_dispatcher_type": "allgather",
}
_SWITCHES = (
    "swiglu",
    "quick_geglu",
    "group_query_attention",
    "untie_embeddings_and_output_weights",
    "fp16",
    "bf16",
    "fp32_residual_connection",
    "accumulate_allreduce_grads_in_fp32",
    "grad_reduce_in_bf16",
    "sequence_parallel",
    "recompute_activations",
    "overlap_grad_reduce",
    "use_distributed_optimizer",
    "use_megatron_fsdp",
    "use_torch_fsdp2",
)

_UNEVEN = "layers are spread evenly over the stages"
_NOT_GPT = "every layer is the same GPT layer"
# Each with the value, if any, at which it changes nothing.
_REFUSED = {
    "context_parallel_size": ("1", "there is no context parallelism"),
    "num_distributed_optimizer_instances": ("1", "the optimizer is sharded over all replicas or none"),
    "use_tp_pp_dp_mapping": (None, "ranks are numbered by shard, then replica, then stage"),
    "step_batch_size_schedule": (None, "there is one batch size; give it as --global-batch-size"),
    "yaml_cfg": (None, "no other file is read; pass Megatron-LM's parsed arguments to describe()"),
    "pipeline_model_parallel_layout": (None, _UNEVEN),
    "decoder_first_pipeline_num_layers": (None, _UNEVEN),
    "decoder_last_pipeline_num_layers": (None, _UNEVEN),
    "account_for_embedding_in_pipeline_split": (None, _UNEVEN),
    "account_for_loss_in_pipeline_split": (None, _UNEVEN),
    "decoder_num_layers": (None, _NOT_GPT),
    "moe_layer_freq": ("1", _NOT_GPT),
    "moe_latent_size": (None, _NOT_GPT),
    "mtp_num_layers": ("0", _NOT_GPT),
    "multi_latent_attention": (None, _NOT_GPT),
    "experimental_attention_variant": (None, _NOT_GPT),
    "heterogeneous_layers_config_path": (None, _NOT_GPT),
    "hybrid_layer_pattern": (None, _NOT_GPT),
    "hybrid_override_pattern": (None, _NOT_GPT),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DescriptionError(message)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read(given: argparse.Namespace | Sequence[str]) -> argparse.Namespace:
    """A checked copy, with defaults for what is absent."""
    if isinstance(given, str):
        raise TypeError("give the command line as a list of words, as from shlex.split()")
    if isinstance(given, argparse.Namespace):
        args = _parser().parse_args([])
        vars(args).update({name: value for name, value in vars(given).items() if value is not None})
        args.yaml_cfg = None  # Already read.
    else:
        args, _ = _parser().parse_known_args(given)

    for name, (neutral, reason) in _REFUSED.items():
        if (value := getattr(args, name)) and str(value) != neutral:
            raise DescriptionError(f"cannot describe {flag(name)}: in a description, {reason}")
    args.num_layers = args.num_layers or args.encoder_num_layers
    args.seq_length = args.seq_length or args.encoder_seq_length
    args.num_experts = args.num_experts or None  # Megatron-LM takes 0 for a dense model.
    for name in _COUNTS:
        if (value := getattr(args, name)) is not None and value < 1:
            raise DescriptionError(f"{flag(name)} must be at least 1, not {value}")
    required = ("num_layers", "hidden_size", "num_attention_heads", "seq_length", "micro_batch_size")
    if missing := [flag(name) for name in required if getattr(args, name) is None]:
        raise DescriptionError(f"missing {', '.join(missing)}")
    if not (args.vocab_size or args.padded_vocab_size):
        raise DescriptionError("missing --vocab-size: the tokenizer's files are not read")
    return args


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for name, count in _COUNTS.items():
        parser.add_argument(flag(name), type=int, default=count)
    for name, word in _WORDS.items():
        parser.add_argument(flag(name), default=word)
    for name in _SWITCHES:
        parser.add_argument(flag(name), action="store_true")
    for name in _REFUSED:
        parser.add_argument(flag(name), nargs="?", const=True)
    return parser
