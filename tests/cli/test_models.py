"""Models, and reading them from Hugging Face's config.json."""

import csv
import json
from pathlib import Path

import pytest

from tests.cli.test_commands import echelon
from tests.cli.test_compute import fair, write
from tests.testbed import launch

SMALL = {
    "hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 8, "max_position_embeddings": 512,
    "vocab_size": 32000, "tie_word_embeddings": True,
}  # fmt: skip
LLAMA = SMALL | {"model_type": "llama", "intermediate_size": 2048}
ALTERNATING = SMALL | {
    "model_type": "llama4_text", "intermediate_size": 1024, "intermediate_size_mlp": 2048,
    "num_local_experts": 32, "num_experts_per_tok": 1, "interleave_moe_layer_step": 2,
}  # fmt: skip
DENSE_FIRST = SMALL | {
    "model_type": "deepseek_v3", "intermediate_size": 4096, "moe_intermediate_size": 512,
    "n_routed_experts": 64, "num_experts_per_tok": 4, "first_k_dense_replace": 2,
}  # fmt: skip
DBRX = {
    "model_type": "dbrx", "d_model": 1024, "n_layers": 4, "n_heads": 8, "max_seq_len": 512,
    "vocab_size": 32000, "tie_word_embeddings": True, "attn_config": {"kv_n_heads": 2},
    "ffn_config": {"ffn_hidden_size": 2048, "moe_num_experts": 16, "moe_top_k": 4},
}  # fmt: skip
TWO_REPLICAS = {"parallel": {"dp": 2}, "batch": {"global": 2}}


def scenario_of(folder, config, job=None, **keys):
    text = config if isinstance(config, str) else json.dumps(config, indent=1)
    (folder / "config.json").write_text(text)
    return write(folder, {"model": {"from": "config.json", "seq": 512} | keys} | TWO_REPLICAS | (job or {}))


def parameters_in(scenario):
    return fair(scenario)["jobs"][0]["parameters"]


def transfers_in(scenario):
    echelon("sim", scenario, "--policy", "fair", "--csv", scenario.with_suffix(".csv"))
    with scenario.with_suffix(".csv").open() as rows:
        return [row for row in csv.DictReader(rows) if row["rank"] == "0"]


@pytest.mark.parametrize(
    ("config", "matrix_bytes"),
    [
        (LLAMA | {"tie_word_embeddings": False}, 214_958_080),
        (LLAMA | {"_name_or_path": "runs/\U0001f680"}, 149_422_080),
        (ALTERNATING, 539_492_352),
        (DENSE_FIRST, 552_075_264),
        (
            SMALL | {"model_type": "falcon", "multi_query": True, "new_decoder_architecture": False},
            151_519_232,
        ),
        (SMALL | {"model_type": "qwen", "intermediate_size": 4096}, 149_422_080),
        (DBRX, 891_813_888),
    ],
)
def test_the_gradients_are_the_matrices_and_a_little_more(tmp_path, config, matrix_bytes):
    scenario = scenario_of(tmp_path, config)
    reduced = sum(int(row["bytes"]) for row in transfers_in(scenario) if row["kind"] == "allreduce")
    assert matrix_bytes <= reduced == 2 * parameters_in(scenario) < 1.001 * matrix_bytes


@pytest.mark.parametrize(("config", "layers"), [(DENSE_FIRST, [2, 3]), (ALTERNATING, [1, 3])])
def test_only_layers_with_experts_exchange_tokens(tmp_path, config, layers):
    rows = transfers_in(scenario_of(tmp_path, config, {"parallel": {"dp": 2, "ep": 2}}))
    dispatched = [row["task"].split("@")[0] for row in rows if row["task"].startswith("dispatch")]
    forward = [f"dispatch-fwd0.{layer}m" for layer in layers]
    assert sorted(dispatched) == sorted(forward + [f"dispatch-bwd0.{3 - layer}m" for layer in layers])


def test_a_stage_of_dense_layers_exchanges_no_tokens(tmp_path):
    rows = transfers_in(scenario_of(tmp_path, DENSE_FIRST, {"parallel": {"pp": 2, "dp": 2, "ep": 2}}))
    assert {row["kind"] for row in rows} >= {"send", "allreduce"}
    assert "alltoall" not in {row["kind"] for row in rows}


def test_a_multimodal_models_text_takes_its_classs_defaults(tmp_path):
    text = {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
    }
    config = {"model_type": "gemma3", "text_config": text, "vision_config": {"hidden_size": 1152}}
    assert parameters_in(scenario_of(tmp_path, config)) == pytest.approx(3.880e9, rel=0.001)


def test_a_scenarios_keys_change_a_config(tmp_path):
    changed = parameters_in(scenario_of(tmp_path, DENSE_FIRST, layers=3, experts=8))
    assert changed == parameters_in(
        scenario_of(tmp_path, DENSE_FIRST | {"num_hidden_layers": 3, "n_routed_experts": 8})
    )


def test_a_window_shortens_attention_only_for_longer_sequences(tmp_path):
    def time_of(window, seq):
        config = LLAMA | {"model_type": "mistral", "sliding_window": window}
        return fair(scenario_of(tmp_path, config, {"attention": "flash"}, seq=seq))["end_s"]

    assert time_of(4096, 4096) == time_of(None, 4096)
    assert time_of(4096, 32768) < 0.8 * time_of(None, 32768)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (SMALL | {"model_type": "nemotron_h"}, "config.json:8: the model_type 'nemotron_h' is not one"),
        (LLAMA | {"hybrid_override_pattern": "*-*-"}, "config.json:10: 'hybrid_override_pattern' changes"),
        (LLAMA | {"num_local_experts": 8}, "'num_local_experts' changes the model"),
        (LLAMA | {"layer_types": ["linear_attention"] * 4}, "'layer_types' has 'linear_attention'"),
        (DBRX | {"ffn_config": {"moe_shared": 1}}, "'moe_shared' changes the model"),
        (SMALL | {"model_type": "qwen3_moe"}, "'intermediate_size' is not given"),
        (SMALL, "has no 'model_type'"),
    ],
)
def test_what_is_not_understood_is_refused_with_a_way_round(tmp_path, config, message):
    said = echelon("sim", scenario_of(tmp_path, config), status=2).stderr
    assert message in said
    assert "model: {layers: " in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"model_type": "llama",\n"hidden_size": 8,\n}', "config.json:3: not valid JSON"),
        ('{"model_type": "llama",\n"hidden_size": "wide"}', "config.json:2: 'hidden_size' must be a whole"),
        ('{"model_type": "llama", "a": ' + "[" * 100_000, "nested more than 64 levels"),
    ],
    ids=["comma", "word", "deep"],
)
def test_a_damaged_config_is_named_with_its_line(tmp_path, text, message):
    assert message in echelon("sim", scenario_of(tmp_path, text), status=2).stderr


@pytest.mark.parametrize(
    ("model", "billions"),
    [
        ("gpt2-xl", 1.558), ("llama2-7b", 6.738), ("llama3-8b", 8.030), ("llama3-70b", 70.55),
        ("llama3-405b", 405.9), ("mixtral-8x7b", 46.70), ("mixtral-8x22b", 140.6), ("deepseek-v3", 671.0),
        ("qwen3-8b", 8.191), ("qwen3-32b", 32.76), ("qwen3-30b-a3b", 30.53), ("qwen3-235b-a22b", 235.1),
    ],
)  # fmt: skip
def test_the_shipped_models_have_their_published_sizes(tmp_path, model, billions):
    scenario = write(tmp_path, {"model": model} | TWO_REPLICAS)
    assert parameters_in(scenario) == pytest.approx(billions * 1e9, rel=0.0005)
    assert f"Parameters: {billions:g} billion in j." in echelon("sim", scenario, "--policy", "fair").stdout


def test_the_counts_are_those_of_transformers(tmp_path, torch_python):
    seed = 1
    script = Path(__file__).with_name("transformers_counts.py")
    counts = launch.result_of(["env", "HF_HUB_OFFLINE=1", torch_python, script, tmp_path, seed, 3])
    ours = {
        name: parameters_in(write(tmp_path, {"model": {"from": f"{name}.json", "seq": 128}} | TWO_REPLICAS))
        for name in counts
    }
    assert ours == pytest.approx(counts, rel=0.01), f"seed {seed}"
