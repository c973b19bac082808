"""Reads those of Megatron-LM's arguments that shape its traffic, and refuses what no description can hold."""

from __future__ import annotations

import argparse
import enum
from collections.abc import Sequence
from typing import NoReturn

from echelon._describing import DescriptionError
from echelon.megatron._passed_over import is_passed_over
from echelon.megatron._refused import REFUSED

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
    "context_parallel_size": 1,
    "num_distributed_optimizer_instances": 1,
    "decoder_first_pipeline_num_layers": None,
    "decoder_last_pipeline_num_layers": None,
    "expert_tensor_parallel_size": None,
    "num_layers_per_virtual_pipeline_stage": None,
    "num_virtual_stages_per_pipeline_rank": None,
    "ddp_bucket_size": None,
    "ddp_num_buckets": None,
    "max_position_embeddings": None,
    "q_lora_rank": None,
    "kv_lora_rank": 32,
    "qk_head_dim": 128,
    "qk_pos_emb_head_dim": 64,
    "v_head_dim": 128,
    "recompute_num_layers": None,
    "microbatch_group_size_per_virtual_pipeline_stage": None,
    "tensor_parallel_num_weight_shards": None,
    "expert_tensor_parallel_num_weight_shards": None,
}
_WORDS = {
    "recompute_granularity": None,
    "data_parallel_sharding_strategy": "optim_grads_params",
    "moe_token_dispatcher_type": "allgather",
    "moe_layer_freq": "1",
    "window_size": None,
    "window_attn_skip_freq": None,
    "recompute_method": None,
    "pipeline_model_parallel_layout": None,
    "position_embedding_type": "learned_absolute",
    "attention_backend": "auto",
    "fp8_format": None,
    "main_grads_dtype": "fp32",
    "megatron_fsdp_main_grads_dtype": "auto",
    "megatron_fsdp_grad_comm_dtype": "auto",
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
    "use_custom_fsdp",
    "use_torch_fsdp2",
    "multi_latent_attention",
    "use_rotary_position_embeddings",
    "use_flash_attn",
    "overlap_param_gather",
    "overlap_param_gather_with_optimizer_step",
    "tp_comm_overlap",
    "overlap_moe_expert_parallel_comm",
    "delay_wgrad_compute",
    "use_tp_pp_dp_mapping",
    "account_for_embedding_in_pipeline_split",
    "account_for_loss_in_pipeline_split",
    "fp8_param_gather",
    "create_all_gather_group",
    "torch_fsdp2_no_reshard_after_forward",
    "no_overlap_p2p_communication",
)

# Where Megatron-LM's parsed arguments have another name than the flag, or its opposite.
_RENAMED = {
    "fp8": "fp8_format",
    "fp4": "fp4_format",
    "nccl_ub": "use_nccl_ub",
    "fp4_param": "fp4_param_gather",
    "overlap_p2p_comm_warmup_flush": "overlap_p2p_communication_warmup_flush",
    "microbatch_group_size_per_vp_stage": "microbatch_group_size_per_virtual_pipeline_stage",
}
_NEGATED = {
    "fp8_wgrad": "no_fp8_wgrad",
    "overlap_p2p_comm": "no_overlap_p2p_communication",
    "torch_fsdp2_reshard_after_forward": "torch_fsdp2_no_reshard_after_forward",
}
_ALREADY_READ = ("yaml_cfg", "use_checkpoint_args", "use_mp_args_from_checkpoint_args")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DescriptionError(message)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refusal(name: str, reason: str) -> DescriptionError:
    return DescriptionError(
        f"cannot describe {flag(name)}: in a description, {reason}. "
        f"To describe the job without it, add --ignore {flag(name)[2:]}"
    )


def read(given: argparse.Namespace | Sequence[str], ignore: Sequence[str]) -> argparse.Namespace:
    """A checked copy, with defaults for what is absent or ignored."""
    if isinstance(given, str) or isinstance(ignore, str):
        raise TypeError("give the command line and what to ignore as lists of words, as from shlex.split()")
    ignored = {name.lstrip("-").replace("-", "_") for name in ignore}
    args = _from_parsed(given) if isinstance(given, argparse.Namespace) else _from_words(given, ignored)
    vars(args).update(
        {name: value for name, value in vars(_parser().parse_args([])).items() if name in ignored}
    )

    for name, (neutral, reason) in REFUSED.items():
        value = getattr(args, name)
        words = " ".join(map(str, value)) if isinstance(value, list) else str(value)
        # A switch on the command line is an empty list.
        if value is not None and value is not False and (not words or words not in neutral):
            raise refusal(name, reason)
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


def _from_parsed(given: argparse.Namespace) -> argparse.Namespace:
    args = _parser().parse_args([])
    for name, value in vars(given).items():
        if value is None or value in ([], "") or name in _ALREADY_READ:
            continue
        if name in _NEGATED:
            setattr(args, _NEGATED[name], not value)
        else:
            setattr(args, _RENAMED.get(name, name), value.name if isinstance(value, enum.Enum) else value)
    return args


def _from_words(given: Sequence[str], ignored: set[str]) -> argparse.Namespace:
    args, others = _parser().parse_known_args(given)
    flags = dict.fromkeys(word.partition("=")[0] for word in others if word.startswith("--") and word != "--")
    unknown = [one for one in flags if one[2:].replace("-", "_") not in ignored and not is_passed_over(one)]
    if unknown:
        raise DescriptionError(
            f"cannot describe {', '.join(unknown)}: not known to leave traffic and time as they are. "
            f"If so, add --ignore {','.join(one[2:] for one in unknown)}"
        )
    return args


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for name, count in _COUNTS.items():
        parser.add_argument(flag(name), type=int, default=count)
    for name, word in _WORDS.items():
        parser.add_argument(flag(name), default=word)
    for name in _SWITCHES:
        parser.add_argument(flag(name), action="store_true")
    for name in ("recompute_modules", "cp_comm_type", *REFUSED):
        parser.add_argument(flag(name), nargs="*")
    return parser
