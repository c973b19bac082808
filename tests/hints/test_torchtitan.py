"""Descriptions from torchtitan's configurations."""

import json
import sys

import pytest

from echelon.torchtitan import DescriptionError, describe, read_configuration
from tests.hints.conftest import SOURCE
from tests.testbed import launch

TOML = """
[model]
name = "llama3"
flavor = "8B"
[training]
local_batch_size = 8
seq_len = 1024
steps = 10
[parallelism]
data_parallel_shard_degree = -1  # Whatever is left.
[activation_checkpoint]
mode = "full"
"""
EXPERTS = "--model.name deepseek_v3 --model.flavor 16B --parallelism.expert_parallel_degree 8 "
STAGES = "--parallelism.pipeline_parallel_degree 2 "


def job_of(folder, words="", text=TOML, **options):
    (folder / "c.toml").write_text(text)
    return describe(read_configuration(folder / "c.toml", words.split()), world_size=16, **options)["jobs"][0]


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--parallelism.data_parallel_replicate_degree 2 --parallelism.context-parallel-degree=2",
        "--parallelism.data_parallel_replicate_degree 16 --model.converters float8",
        STAGES
        + "--parallelism.pipeline_parallel_schedule Interleaved1F1B --parallelism.tensor_parallel_degree 2",
        EXPERTS + "--parallelism.tensor_parallel_degree 2 --parallelism.enable_async_tensor_parallel",
        EXPERTS + STAGES + "--parallelism.pipeline_parallel_schedule DualPipeV",
    ],
)
def test_echelon_simulates_the_output(words, tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf" + TOML.replace("\n", "\r\n").encode())
    command = [sys.executable, "-m", "echelon.torchtitan", tmp_path / "c.toml", *words.split()]
    (tmp_path / "job.yaml").write_text(
        launch.run(launch.with_variables({"PYTHONPATH": SOURCE, "WORLD_SIZE": 16}, command)).stdout
    )
    report = launch.result_of(
        [launch.ECHELON, "sim", tmp_path / "job.yaml", "--topology", "dgx-h100", "--policy", "fair", "--json"]
    )
    assert report["runs"][0]["jobs"][0]["ranks"] == 16


def test_hsdp_and_pipelines_keep_torchtitans_habits(tmp_path):
    job = job_of(tmp_path, "--parallelism.data_parallel_replicate_degree 4")
    assert {"dp": 16, "shard": 4, "zero": 3, "reshard": True}.items() <= job["parallel"].items()
    assert (job["batch"], job["gradient_precision"]) == ({"global": 128, "micro": 8}, "fp32")
    job = job_of(tmp_path, STAGES)
    assert (job["parallel"]["reshard"], job["gradients"], job["batch"]) == (
        False,
        {"accumulate": True},
        {"global": 64, "micro": 1},
    )


def test_the_saved_json_gives_the_same(tmp_path):
    saved = {
        "model_spec": {"name": "llama3", "flavor": "8B", "model": {}},
        "dump_folder": "out",
        "training": {
            "num_tokens_per_microbatch_per_dp_rank": 1024,
            "max_context_length": 1024,
            "num_tokens_per_train_step": -1,
        },
        "parallelism": {
            "pipeline_parallel_degree": 2,
            "num_pp_microbatches": 8,
            "module_fqns_per_model_part": None,
        },
        "activation_checkpoint": {"debug": False},
    }
    assert job_of(tmp_path, text=json.dumps(saved)) == job_of(tmp_path, STAGES)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--training.enable_cpu_offload", "cannot describe training.enable_cpu_offload"),
        ("--parallelism.new_degree 2", "--ignore parallelism.new_degree"),
        (STAGES + "--parallelism.pipeline_parallel_schedule ZBVZeroBubble", "one of 1f1b"),
        (STAGES + "--training.global_batch_size 128", "fills and drains once"),
        ("--parallelism.tensor_parallel_degree 3", "must be a multiple"),
        ("--parallelism.data_parallel_shard_degree 4", "must be 16"),
        ("--training.seq_len long", "training.seq_len must be like"),
        ("--model.flavor 9B", "--model"),
        ("stray", "is not like"),
    ],
)
def test_refusals_name_the_key(words, message, tmp_path):
    with pytest.raises(DescriptionError, match=message):
        job_of(tmp_path, words)


def test_a_key_can_be_ignored_and_a_broken_file_is_named(tmp_path):
    assert job_of(
        tmp_path, "--training.enable_cpu_offload", ignore=["training.enable_cpu_offload"]
    ) == job_of(tmp_path)
    with pytest.raises(DescriptionError, match=r"c\.toml: .*line 2"):
        job_of(tmp_path, text="[model]\nname = llama3")
