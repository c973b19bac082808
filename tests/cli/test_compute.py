"""Compute times, memory and calibration."""

import json
import re

import pytest

from bench import gpu_accuracy, published_runs
from tests.cli.test_commands import EXAMPLES, echelon
from tests.testbed import nccl

GPT = {"name": "j", "model": "gpt3-6.7b", "parallel": {"pp": 4}, "batch": {"global": 8}}


def write(folder, job=None, topology="dgx-a100", hardware=None):
    file = folder / "scenario.yaml"
    file.write_text(
        json.dumps({"topology": topology, "hardware": hardware or {}, "jobs": [GPT | (job or {})]})
    )
    return file


def fair(file, *flags):
    return json.loads(echelon("sim", file, "--policy", "fair", "--json", *flags).stdout)["runs"][0]


def end_of(folder, job=None, *flags):
    return fair(write(folder, job), *flags)["end_s"]


@pytest.mark.parametrize("model", sorted(file.stem for file in (nccl.ROOT / "models").iterdir()))
def test_every_model_runs_on_every_gpu_and_newer_ones_are_faster(tmp_path, model):
    file = write(tmp_path, {"model": model, "parallel": {}, "batch": {"global": 64, "micro": 64}})
    runs = {gpu: fair(file, "--gpu", gpu) for gpu in ("v100", "a40", "a100", "h100", "h200")}
    assert all(0 < run["mfu"] < 1 for run in runs.values())
    assert runs["v100"]["end_s"] > runs["a100"]["end_s"] > runs["h100"]["end_s"] > runs["h200"]["end_s"]


def test_each_practice_moves_the_time_its_own_way(tmp_path):
    plain = end_of(tmp_path)
    assert plain < end_of(tmp_path, {"recompute": "selective"}) < end_of(tmp_path, {"recompute": "full"})
    assert end_of(tmp_path, {"attention": "flash"}) < plain < end_of(tmp_path, {"precision": "tf32"})
    sharded = [end_of(tmp_path, {"parallel": {"tp": 4, "sequence_parallel": on}}) for on in (True, False)]
    assert sharded[0] < sharded[1]


def test_a_hugging_face_config_is_the_model_that_it_describes(tmp_path):
    config = {
        "model_type": "mixtral", "hidden_act": "silu", "hidden_size": 4096, "intermediate_size": 14336,
        "num_attention_heads": 32, "num_key_value_heads": 8, "num_hidden_layers": 32, "head_dim": None,
        "num_local_experts": 8, "num_experts_per_tok": 2, "vocab_size": 32000,
        "max_position_embeddings": 32768,
    }  # fmt: skip
    (tmp_path / "config.json").write_text(json.dumps(config, indent=2))
    ends = [
        end_of(tmp_path, {"model": {"from": name, "seq": 4096}}) for name in ("config.json", "mixtral-8x7b")
    ]
    assert ends[0] == ends[1]


def test_a_layout_that_does_not_fit_is_warned_of(tmp_path):
    for parallel, fits in (({}, False), ({"pp": 4}, True), ({"dp": 8, "zero": 3}, True)):
        said = echelon("sim", write(tmp_path, {"parallel": parallel}), "--policy", "fair").stderr
        assert ("does not fit in memory" not in said) == fits


def test_a_sweep_compares_layouts_and_names_the_impossible():
    flags = ["--sweep", "tp=1,3,8", "--sweep", "fsdp=off,on", "--policy", "fair", "--json"]
    swept = json.loads(echelon("sim", EXAMPLES / "llama.yaml", *flags).stdout)
    layouts = {(one["tp"], one["zero"]): one for one in swept["layouts"]}
    assert set(layouts) == {(1, 1), (1, 3), (8, 1), (8, 3)}
    assert all(one["tp"] * one["pp"] * one["dp"] == 16 and one["token_j"] > 0 for one in layouts.values())
    assert layouts[1, 3]["memory_bytes"] < layouts[1, 1]["memory_bytes"]
    assert [one["layout"] for one in swept["impossible"]] == ["tp=3 fsdp=off", "tp=3 fsdp=on"]


def test_calibration_finds_a_slower_gpu_and_predicts_other_models_on_it(tmp_path):
    (tmp_path / "slow.yaml").write_text("like: a100\ntflops: {bf16: 220}\nbandwidth: 1500GB/s\n")

    def job(hidden, micro):
        model = {"layers": 8, "hidden": hidden, "seq": 1024, "vocab": 32000}
        return GPT | {"name": f"{hidden}-{micro}", "model": model, "batch": {"global": 16, "micro": micro}}

    def truth(one):
        return end_of(tmp_path, one, "--gpu", tmp_path / "slow.yaml")

    jobs = [job(hidden, micro) for hidden in (2048, 4096, 8192) for micro in (1, 4)]
    runs = tmp_path / "runs.yaml"
    runs.write_text(
        json.dumps({"topology": "dgx-a100", "jobs": [one | {"measured": f"{truth(one)}s"} for one in jobs]})
    )
    echelon("calibrate", runs, "-o", tmp_path / "fit.yaml")
    unseen = job(6144, 2)
    assert end_of(tmp_path, unseen) < 0.85 * truth(unseen)
    assert end_of(tmp_path, unseen, "--calibration", tmp_path / "fit.yaml") == pytest.approx(
        truth(unseen), rel=0.03
    )


def test_the_shipped_calibrations_still_explain_megatrons_tables(data, tmp_path):
    for name, runs in published_runs.by_calibration().items():
        if small := [run for run in runs if run.table.startswith("Megatron")][:6]:
            files = published_runs.write(small, tmp_path / name)
            assert json.loads(echelon("calibrate", *files, "--check", "--json").stdout)["time_error"] < 0.05


@pytest.mark.parametrize(("gpu", "bound"), [("v100", 0.0305), ("a40", 0.05)])
def test_two_power_limits_predict_the_others(data, gpu, bound):
    file = data / "measured" / gpu_accuracy.ZEUS[gpu]
    checked = json.loads(echelon("calibrate", file, "--gpu", gpu, "--check", "--json").stdout)
    assert checked["time_error"] < bound and checked["power_error"] < 0.0578


def test_every_configuration_of_charllm_simulates(data, tmp_path):
    rows = published_runs.rows_of("charllm_configs.csv")
    assert len(rows) == 32
    for row in rows:
        number = {key: int(value) for key, value in row.items() if value.isdigit()}
        model = {
            "from": row["model"],
            **{key: number[key] for key in ("layers", "hidden", "ffn", "heads", "seq")},
        }
        parallel = {key: number[key] for key in ("tp", "pp", "ep")} | {"zero": 3 * number["fsdp"]}
        parallel["dp"] = number["gpus"] // number["tp"] // number["pp"]
        batch = {"global": number["global_batch"], "micro": number["micro_batch"]}
        run = fair(
            write(tmp_path, {"model": model, "parallel": parallel, "batch": batch}, "dgx-" + row["sweep"][:4])
        )
        assert 0.01 < run["mfu"] < 0.7 and 70 < run["mean_power_w"] / number["gpus"] <= 700, row


@pytest.mark.parametrize(
    ("job", "hardware", "flags", "message"),
    [
        ({"model": "llama3-8"}, {}, [], "scenario.yaml:1: .*did you mean 'llama3-8b'"),
        ({"parallel": {"pp": 4, "split": [8, 8, 8]}}, {}, [], "scenario.yaml:1: 'split' needs 4 numbers"),
        ({}, {"gpu": "h10"}, [], "scenario.yaml:1: .*did you mean 'h100'"),
        ({}, {"power_limit": "40W"}, [], "draws at rest"),
        ({}, {}, ["--power-limit", "hot"], "--power-limit: "),
        ({}, {}, ["--sweep", "tp"], "is not like tp=2,4,8"),
        ({}, {}, ["--sweep", "dp=2"], "unknown key 'dp'"),
        ({"compute": {"tflops": 100}}, {}, ["--sweep", "tp=2"], "so that its times follow its layout"),
    ],
)
def test_mistakes_are_named(tmp_path, job, hardware, flags, message):
    said = echelon("sim", write(tmp_path, job, hardware=hardware), *flags, status=2).stderr
    assert re.search(message, said), said
