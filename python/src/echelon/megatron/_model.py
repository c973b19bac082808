"""The model that Megatron-LM's arguments give, and its weights."""

from __future__ import annotations

import ast
import math
import re
from argparse import Namespace
from typing import Any

from echelon._describing import DescriptionError, divide
from echelon.megatron._arguments import flag, refusal

_MOST_LAYERS = 10_000
_LONGEST_PATTERN = 4 * _MOST_LAYERS


def model_of(args: Namespace) -> dict[str, Any]:
    """A description's `model`."""
    if args.num_layers > _MOST_LAYERS:
        raise DescriptionError(f"--num-layers is above the limit of {_MOST_LAYERS}")
    step = args.make_vocab_size_divisible_by * args.tensor_model_parallel_size
    usual_width = args.hidden_size * 8 // 3 // 64 * 64 if args.swiglu else 4 * args.hidden_size
    model = {
        "layers": args.num_layers,
        "hidden": args.hidden_size,
        "heads": args.num_attention_heads,
        **_attention(args),
        **_window(args),
        "seq": args.seq_length,
        "vocab": args.padded_vocab_size or math.ceil(args.vocab_size / step) * step,
        "ffn": args.ffn_hidden_size or usual_width,
    }
    if args.swiglu or args.quick_geglu:
        model["gated"] = True
    learns_positions = (
        args.position_embedding_type == "learned_absolute" and not args.use_rotary_position_embeddings
    )
    if learns_positions and args.max_position_embeddings:
        model["positions"] = args.max_position_embeddings
    if args.untie_embeddings_and_output_weights:
        model["tied"] = False
    return model | _experts(args, model["ffn"]) if args.num_experts else model


def weights_of(args: Namespace, model: dict[str, Any]) -> tuple[int, int]:
    """The model's weights outside its routed experts, and inside them, without a pipeline's embeddings.


    Biases and norms are left out: they are far below the 1/16 to which the plugin matches sizes.
    """
    hidden, layers, experts = model["hidden"], model["layers"], model.get("experts", 0)
    block = (3 if model.get("gated") else 2) * hidden
    dense = len(model.get("dense_layers", ())) if experts else layers
    rows = (
        model["vocab"] * (1 if model.get("tied", True) else 2)
        if args.pipeline_model_parallel_size == 1
        else 0
    )
    rows += model.get("positions", 0)
    common = layers * _attention_weights(model) + rows * hidden
    common += dense * block * model.get("dense_ffn", model["ffn"])
    common += (layers - dense) * (hidden * experts + block * model.get("shared_ffn", 0))
    return common, (layers - dense) * experts * block * model["ffn"]


def _attention(args: Namespace) -> dict[str, int]:
    if args.multi_latent_attention:
        return {
            "head_dim": args.qk_head_dim + args.qk_pos_emb_head_dim,
            "rope_dim": args.qk_pos_emb_head_dim,
            "v_head_dim": args.v_head_dim,
            "kv_rank": args.kv_lora_rank,
            **({"q_rank": args.q_lora_rank} if args.q_lora_rank else {}),
        }
    heads = args.num_attention_heads
    groups = args.num_query_groups if args.group_query_attention else heads
    divide(heads, "--num-attention-heads", groups, "--num-query-groups")
    width = args.kv_channels or divide(args.hidden_size, "--hidden-size", heads, "--num-attention-heads")
    return {"kv_heads": groups, "head_dim": width}


def _attention_weights(model: dict[str, Any]) -> int:
    hidden, heads, width = model["hidden"], model["heads"], model["head_dim"]
    if "kv_rank" not in model:
        return int(2 * hidden * width * (heads + model["kv_heads"]))
    rank, rotary, values = model["kv_rank"], model["rope_dim"], model["v_head_dim"]
    queries = model["q_rank"] * (hidden + heads * width) if "q_rank" in model else hidden * heads * width
    keys_and_values = hidden * (rank + rotary) + rank * heads * (width - rotary + values)
    return int(queries + keys_and_values + heads * values * hidden)


def _experts(args: Namespace, dense_width: int) -> dict[str, Any]:
    if args.moe_router_topk > args.num_experts:
        raise DescriptionError(f"--moe-router-topk ({args.moe_router_topk}) exceeds --num-experts")
    keys = {"ffn": args.moe_ffn_hidden_size or dense_width, "experts": args.num_experts}
    keys["top_k"] = args.moe_router_topk
    if args.moe_shared_expert_intermediate_size:
        keys["shared_ffn"] = args.moe_shared_expert_intermediate_size
    if dense := _dense_layers(args):
        keys.update(dense_layers=dense, dense_ffn=dense_width)
    return keys


def _dense_layers(args: Namespace) -> list[int]:
    """--moe-layer-freq is N for experts in every Nth layer from the first, or a list with 1 for each such."""
    pattern = _pattern(args, "moe_layer_freq")
    if isinstance(pattern, int):
        return [layer for layer in range(args.num_layers) if layer % pattern]
    if not any(pattern):
        raise DescriptionError("--moe-layer-freq gives no layer experts; remove --num-experts")
    return [layer for layer, has_experts in enumerate(pattern) if not has_experts]


def _window(args: Namespace) -> dict[str, Any]:
    """--window-attn-skip-freq is N for full attention in every Nth layer, or a list with 0 for each such."""
    if not args.window_size:
        return {}
    reach = re.fullmatch(r"[(\[]?(\d{1,9}), ?0[)\]]?", str(args.window_size))
    if not reach:
        raise refusal("window_size", "a window reaches only back, like 4095,0")
    windowed = args.num_layers
    if args.window_attn_skip_freq is not None:
        pattern = _pattern(args, "window_attn_skip_freq")
        windowed = windowed - windowed // pattern if isinstance(pattern, int) else sum(pattern)
    return {"window": int(reach[1]) + 1, "window_share": windowed / args.num_layers} if windowed else {}


def _pattern(args: Namespace, name: str) -> int | list[int]:
    text = str(getattr(args, name)).strip()
    if len(text) > _LONGEST_PATTERN:
        raise DescriptionError(f"{flag(name)} is above the limit of {_LONGEST_PATTERN} characters")
    try:
        pattern = _evaluate(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError, OverflowError):
        pattern = None
    if isinstance(pattern, int) and pattern > 0:
        return pattern
    if isinstance(pattern, list) and len(pattern) == args.num_layers and set(pattern) <= {0, 1}:
        return pattern
    raise DescriptionError(
        f"{flag(name)} must be a number above 0, or a list like [0]+[1]*{args.num_layers - 1} with an "
        f"entry for each layer, not {text[:60]}"
    )


def _evaluate(node: ast.expr) -> Any:
    """Sums and multiples of numbers and lists of numbers, which is what Megatron-LM passes to eval()."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.List):
        return [int(_evaluate(item)) for item in node.elts]
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Mult)):
        left, right = _evaluate(node.left), _evaluate(node.right)
        if isinstance(node.op, ast.Add):
            return left + right
        if math.prod(len(side) if isinstance(side, list) else side for side in (left, right)) <= _MOST_LAYERS:
            return left * right
    raise ValueError
