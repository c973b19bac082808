"""Run by the Python that has transformers: saves seeded random configs, and prints their parameter counts."""

import json
import random
import sys
from pathlib import Path

import torch
import transformers

LATENT = ["deepseek_v2", "deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa"]
TYPES = [
    *LATENT, "llama", "llama4_text", "mistral", "ministral3", "mixtral", "qwen2", "qwen2_moe", "qwen3",
    "qwen3_moe", "glm", "glm4", "glm4_moe", "gemma", "gemma2", "gemma3_text", "gpt_oss", "ernie4_5",
    "ernie4_5_moe", "phi3", "olmo", "olmo2", "olmoe", "granite", "granitemoe", "falcon", "dbrx", "gpt2",
    "opt", "gpt_bigcode", "bert", "roberta", "gpt_neox", "gptj", "bloom", "mpt",
]  # fmt: skip
# These follow from other keys, and the class works them out again.
DERIVED = [
    "layer_types", "mlp_layer_types", "indexer_types", "no_rope_layers", "moe_layers", "qk_head_dim",
    "word_embed_proj_dim", "moe_layer_end_index", "model_type", "_name_or_path", "output_attentions",
]  # fmt: skip


def varied(config, dice):
    heads, hidden, layers = dice.choice([4, 8, 16]), 256 * dice.randint(1, 6), dice.randint(2, 7)
    keys = dice.choice([1, 2, heads])
    choices = {
        "hidden_size n_embd d_model": [hidden],
        "num_attention_heads n_head n_heads": [heads],
        "num_key_value_heads num_kv_heads kv_n_heads": [keys],
        "num_hidden_layers n_layer n_layers": [layers],
        "head_dim qk_nope_head_dim v_head_dim index_head_dim": [64, 128],
        "qk_rope_head_dim": [16, 32],
        "vocab_size": [1000, 32000, 50257],
        "max_position_embeddings n_positions": [512, 4096],
        "intermediate_size intermediate_size_mlp n_inner ffn_dim ffn_hidden_size": [512, 1408, 4096],
        "moe_intermediate_size shared_expert_intermediate_size kv_lora_rank": [256, 384, 768],
        "q_lora_rank": [192, 512] if "index_n_heads" in config else [None, 192, 512],
        "num_local_experts num_experts n_routed_experts moe_num_experts": [8, 16],
        "num_experts_per_tok moe_k moe_top_k": [1, 2, 4],
        "n_shared_experts moe_num_shared_experts": [1, 2],
        "first_k_dense_replace moe_layer_start_index": [0, 1, 2],
        "decoder_sparse_step interleave_moe_layer_step moe_layer_interval": [1, 2],
        "mlp_only_layers": [[], [1]],
        "pad_token_id bos_token_id eos_token_id": [0],
        "tie_word_embeddings attention_bias mlp_bias bias multi_query new_decoder_architecture": [
            False,
            True,
        ],
    }
    changed = {key: value for key, value in config.items() if key not in DERIVED}
    for names, values in choices.items():
        changed |= {name: dice.choice(values) for name in names.split() if name in config}
    for section in ("attn_config", "ffn_config"):
        if config.get("model_type") == "dbrx":
            changed[section] = (
                varied(config[section], dice) | {"hidden_size": hidden}
                if section == "ffn_config"
                else {"kv_n_heads": keys}
            )
    return changed


def count_of(config):
    is_an_encoder = config.model_type in ("bert", "roberta")
    if config.model_type == "dbrx":
        config.attn_config.rope_theta = 10000  # The model wants it, and the class does not set it.
    with torch.device("meta"):
        kind = transformers.AutoModelForMaskedLM if is_an_encoder else transformers.AutoModelForCausalLM
        return sum(parameter.numel() for parameter in kind.from_config(config).parameters())


def main(folder, seed, variations):
    dice = random.Random(int(seed))
    counts = {}
    for kind in TYPES:
        default = transformers.AutoConfig.for_model(kind)
        for number in range(int(variations) + 1):
            keys = varied(default.to_dict(), dice)
            if kind == "dbrx":
                keys["tie_word_embeddings"] = False  # The class refuses to tie them.
            config = default if number == 0 else transformers.AutoConfig.for_model(kind, **keys)
            config.to_json_file(Path(folder) / f"{kind}-{number}.json")
            counts[f"{kind}-{number}"] = count_of(config)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
