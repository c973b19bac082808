"""Descriptions from Megatron-LM's arguments."""

import json
import sys
from argparse import Namespace

import pytest

from echelon.megatron import DescriptionError, describe, write_description
from tests.hints.conftest import SOURCE
from tests.testbed import launch

SMALL = (
    "--num-layers 8 --hidden-size 1024 --num-attention-heads 16 --seq-length 512 --vocab-size 50257 "
    "--micro-batch-size 2 --global-batch-size 64 --lr 1e-4 --data-path 0.5 a 0.5 b --no-load-optim "
)
EXPERTS = "--num-experts 8 --expert-model-parallel-size 4 --moe-token-dispatcher-type alltoall "
LLAMA_3_8B = (
    "--num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --num-attention-heads 32 --seq-length 8192 "
    "--group-query-attention --num-query-groups 8 --swiglu --untie-embeddings-and-output-weights "
    "--vocab-size 128256 --micro-batch-size 1 --bf16 "
)


def job_of(line, world_size=8):
    return describe(line.split(), world_size=world_size)["jobs"][0]


def command(line, **variables):
    module = [sys.executable, "-m", "echelon.megatron", *line.split()]
    return launch.with_variables({"PYTHONPATH": SOURCE, **variables}, module)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--fp16 --pipeline-model-parallel-size 4 --overlap-grad-reduce --use-distributed-optimizer",
        "--bf16 --pipeline-model-parallel-size 2 --num-layers-per-virtual-pipeline-stage 2 --tflops 400",
        "--bf16 --tensor-model-parallel-size 2 --sequence-parallel --recompute-activations --swiglu",
        "--bf16 --use-torch-fsdp2 --recompute-granularity full",
        "--bf16 --num-experts 4",
        EXPERTS + "--bf16 --pipeline-model-parallel-size=2",
    ],
)
def test_echelon_simulates_and_plans_the_output(options, tmp_path):
    scenario, plan = tmp_path / "job.yaml", tmp_path / "plan.jsonl"
    scenario.write_text(launch.run(command(SMALL + options, WORLD_SIZE=8)).stdout)
    launch.run([launch.ECHELON, "sim", scenario, "--effort", 0])
    launch.run([launch.ECHELON, "plan", scenario, "--effort", 0, "-o", plan])
    job = json.loads(plan.read_text().splitlines()[1])
    assert (job["job"], job["ranks"]) == ("megatron", 8)


def test_gradients_follow_the_models_size_and_precision():
    parameters = 8.03e9
    assert job_of(LLAMA_3_8B)["gradients"] == {"size": pytest.approx(4 * parameters, rel=1e-3)}
    halved = job_of(LLAMA_3_8B + "--grad-reduce-in-bf16 --overlap-grad-reduce --tensor-model-parallel-size 2")
    assert halved["gradients"] == {"size": pytest.approx(parameters, rel=1e-3), "bucket": 80_000_000}


def test_experts_are_counted_apart():
    job = job_of(SMALL + EXPERTS + "--fp16 --moe-ffn-hidden-size 256")
    assert job["gradients"]["experts"] == 8 * 2 * (2 * 1024 * 256) * 2  # Layers, experts, weights, bytes.
    assert job["alltoall"] == 2 * job["activation"]


def test_layout():
    job = job_of(
        SMALL + "--bf16 --pipeline-model-parallel-size 2 --tensor-model-parallel-size 2 --sequence-parallel "
        "--num-virtual-stages-per-pipeline-rank 4 --use-megatron-fsdp "
        "--data-parallel-sharding-strategy optim_grads"
    )
    assert job["parallel"] == {"pp": 2, "dp": 2, "tp": 2, "ep": 1, "zero": 2, "sequence_parallel": True}
    assert job["schedule"] == {"kind": "interleaved", "chunks": 4}
    assert job["model"]["vocab"] == 50432
    assert job["activation"] == 2 * 512 * 1024 * 2 // 2


def test_parsed_arguments_give_the_same_and_are_left_alone(tmp_path):
    shape = dict(num_layers=8, hidden_size=1024, num_attention_heads=16, seq_length=512, vocab_size=None)
    derived = dict(world_size=8, padded_vocab_size=50304, virtual_pipeline_model_parallel_size=2)
    neutral = dict(context_parallel_size=1, moe_layer_freq=1, multi_latent_attention=False, num_experts=None)
    given = dict(micro_batch_size=2, global_batch_size=64, pipeline_model_parallel_size=2)
    given |= shape | derived | neutral
    args = Namespace(**given)
    write_description(args, tmp_path / "job.yaml")
    expected = job_of(SMALL + "--pipeline-model-parallel-size 2 --num-layers-per-virtual-pipeline-stage 2")
    assert json.loads((tmp_path / "job.yaml").read_text())["jobs"] == [expected]
    assert vars(args) == given


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--num-layers 2", "missing --hidden-size, --num-attention-heads"),
        (SMALL.replace("--vocab-size", "--vocab-file"), "missing --vocab-size"),
        (SMALL + "--hidden-size big", "--hidden-size: invalid int"),
        (SMALL + "--tensor-model-parallel-size 0", "at least 1"),
        (SMALL + "--tensor-model-parallel-size 3", r"world size \(8\) must be a multiple"),
        (SMALL + "--global-batch-size 24", "--global-batch-size"),
        (SMALL + "--num-layers 9 --pipeline-model-parallel-size 2", "--num-layers"),
        (SMALL + "--recompute-granularity some", "one of selective, full"),
        (SMALL + "--context-parallel-size 2", "cannot describe --context-parallel-size"),
        (SMALL + "--multi-latent-attention", "cannot describe --multi-latent-attention"),
        (SMALL + EXPERTS + "--moe-layer-freq [0]+[1]*7", "cannot describe --moe-layer-freq"),
        (SMALL + EXPERTS + "--moe-token-dispatcher-type flex", "only alltoall"),
        (SMALL + EXPERTS + "--num-experts 6", "--num-experts"),
    ],
)
def test_refusals_name_the_argument(line, message):
    with pytest.raises(DescriptionError, match=message):
        job_of(line)


def test_the_command_fails_in_one_line():
    result = launch.run(command(SMALL), 2)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert "--world-size" in result.stderr
