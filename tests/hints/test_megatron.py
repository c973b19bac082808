"""Descriptions from Megatron-LM's arguments."""

import json
import sys
from argparse import Namespace

import pytest

from echelon.megatron import DescriptionError, describe, write_description
from echelon.megatron._arguments import read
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
DEEPSEEK_V3 = (
    "--num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --num-attention-heads 128 --seq-length 4096 "
    "--multi-latent-attention --q-lora-rank 1536 --kv-lora-rank 512 --qk-head-dim 128 "
    "--qk-pos-emb-head-dim 64 --v-head-dim 128 "
    "--num-experts 256 --moe-layer-freq ([0]*3+[1]*58) --moe-ffn-hidden-size 2048 "
    "--moe-shared-expert-intermediate-size 2048 --moe-router-topk 8 --swiglu --vocab-size 129280 "
    "--untie-embeddings-and-output-weights --micro-batch-size 1 --fp16 "
)
INTERLEAVED = "--pipeline-model-parallel-size 2 --num-layers-per-virtual-pipeline-stage 2 "
RECOMPUTED = "--recompute-granularity full --recompute-method "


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
        "--bf16 --context-parallel-size 2 --pipeline-model-parallel-size 2 --use-tp-pp-dp-mapping",
        "--bf16 --use-distributed-optimizer --num-distributed-optimizer-instances 2 --overlap-param-gather",
        EXPERTS + INTERLEAVED + "--bf16 --tensor-model-parallel-size 2 --sequence-parallel --tp-comm-overlap "
        "--expert-tensor-parallel-size 1 --overlap-moe-expert-parallel-comm --delay-wgrad-compute",
        EXPERTS + "--bf16 --pipeline-model-parallel-size=2",
        EXPERTS + "--bf16 --fp8-format hybrid --attention-backend unfused --moe-layer-freq 2",
        "--bf16 --window-size 127,0 --window-attn-skip-freq 3 --max-position-embeddings 512",
        EXPERTS + "--bf16 --multi-latent-attention --moe-shared-expert-intermediate-size 512",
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
    for words, width in [
        ("--use-precision-aware-optimizer --main-grads-dtype bf16", 2),
        ("--use-torch-fsdp2", 2),
        ("--use-megatron-fsdp", 2),
        ("--use-megatron-fsdp --megatron-fsdp-main-grads-dtype fp32", 4),
    ]:
        assert job_of(LLAMA_3_8B + words)["gradients"] == {
            "size": pytest.approx(width * parameters, rel=1e-3)
        }
    halved = job_of(LLAMA_3_8B + "--grad-reduce-in-bf16 --overlap-grad-reduce --tensor-model-parallel-size 2")
    assert halved["gradients"] == {"size": pytest.approx(parameters, rel=1e-3), "bucket": 80_000_000}


def test_experts_are_counted_apart():
    job = job_of(SMALL + EXPERTS + "--fp16 --moe-ffn-hidden-size 256")
    assert job["gradients"]["experts"] == 8 * 2 * (2 * 1024 * 256) * 2  # Layers, experts, weights, bytes.
    assert job["alltoall"] == 2 * job["activation"]


@pytest.mark.parametrize(("line", "parameters"), [(LLAMA_3_8B, 8.03e9), (DEEPSEEK_V3, 671.03e9)])
def test_the_simulator_counts_the_published_parameters(line, parameters, tmp_path):
    scenario = describe((line + "--grad-reduce-in-bf16").split(), world_size=2)
    assert scenario["jobs"][0].pop("gradients") == {"size": pytest.approx(2 * parameters, rel=1e-3)}
    (tmp_path / "job.yaml").write_text(json.dumps(scenario))
    plan = tmp_path / "plan.jsonl"
    launch.run([launch.ECHELON, "plan", tmp_path / "job.yaml", "--effort", 0, "-o", plan])
    reduced = sum(json.loads(record).get("bytes", 0) for record in plan.read_text().splitlines())
    assert reduced == pytest.approx(2 * parameters, rel=1e-3)


def test_what_changes_compute_time_is_described():
    job = job_of(LLAMA_3_8B + "--fp8-format hybrid --attention-backend unfused " + RECOMPUTED + "uniform")
    assert (job["precision"], job["attention"], job["recompute"]) == ("fp8", "standard", "full")
    wanted = {"kv_heads": 8, "head_dim": 128, "ffn": 14336, "gated": True, "tied": False}
    assert wanted.items() <= job["model"].items()
    model = job_of(SMALL + "--window-size (127,0) --window-attn-skip-freq 3 --max-position-embeddings 512")[
        "model"
    ]
    assert (model["window"], model["window_share"], model["positions"]) == (128, 6 / 8, 512)
    assert job_of(SMALL)["precision"] == "fp32"
    assert job_of(SMALL + INTERLEAVED + RECOMPUTED + "block --recompute-num-layers 2")["recompute"] == "full"


@pytest.mark.parametrize(
    ("pattern", "dense"), [("1", None), ("3", [1, 2, 4, 5, 7]), ("([0]+[1]*3)*2", [0, 4]), ("[1]*8", None)]
)
def test_layers_without_experts(pattern, dense):
    assert job_of(f"{SMALL}{EXPERTS}--moe-layer-freq {pattern}")["model"].get("dense_layers") == dense


@pytest.mark.parametrize(
    ("context", "words", "parsed"),
    [
        ("--context-parallel-size 2", "--cp-comm-type a2a", {"cp_comm_type": ["a2a"]}),
        ("", "--delay-wgrad-compute", {"delay_wgrad_compute": True}),
        ("", "--tensor-parallel-num-weight-shards 4", {"tensor_parallel_num_weight_shards": 4}),
        ("", "--optimizer dist_muon", {"optimizer": "muon"}),
        (RECOMPUTED + "block", "--recompute-num-layers 3", {"recompute_num_layers": 3}),
        ("--recompute-activations", "--recompute-modules core_attn mlp", {"recompute_modules": ["mlp"]}),
        ("", "--rampup-batch-size 16 16 1000", {"rampup_batch_size": [16, 16, 1000]}),
        ("", "--window-size 127,127", {"window_size": (127, 127)}),
        ("", "--fp4-format=e2m1", {"fp4": "e2m1"}),
        (INTERLEAVED, "--no-overlap-p2p-communication", {"overlap_p2p_comm": False}),
    ],
)
def test_what_no_description_holds_is_refused_by_name_unless_ignored(context, words, parsed):
    name = words.replace("=", " ").split()[0]
    line = f"{SMALL}{context}".split()
    for arguments in (line + words.split(), Namespace(**vars(read(line, [])) | parsed)):
        with pytest.raises(DescriptionError, match=f"cannot describe {name}:.* --ignore {name[2:]}$"):
            describe(arguments, world_size=8)
        assert describe(arguments, world_size=8, ignore=[name]) == describe(line, world_size=8)


def test_arguments_that_change_nothing_are_passed_over():
    words = (
        "--context-parallel-size 1 --optimizer adam --distributed-backend nccl --mtp-num-layers 0 --seed 1 "
        "--tensor-parallel-num-weight-shards 1 --train-iters 9 --lr-decay-style cosine --clip-grad=1 "
        "--save ckpt --tensorboard-dir logs --tokenizer-type NullTokenizer --normalization RMSNorm"
    )
    assert job_of(SMALL + words) == job_of(SMALL)
    assert job_of(SMALL + "--use-megatron-fsdp --overlap-param-gather")["parallel"]["zero"] == 3


def test_an_unknown_argument_is_refused_unless_ignored():
    line = SMALL + "--world-size 8 --my-switch --my-size=2 "
    assert "add --ignore my-switch,my-size\n" in launch.run(command(line), 2).stderr
    printed = launch.run(command(line + "--ignore my-switch,my-size")).stdout
    assert json.loads(printed)["jobs"] == [job_of(SMALL)]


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


@pytest.mark.parametrize(
    ("words", "split", "chunks"),
    [
        ("--decoder-first-pipeline-num-layers 1 --decoder-last-pipeline-num-layers 1", [1, 3, 3, 1], 1),
        (
            "--num-layers 14 --account-for-embedding-in-pipeline-split --account-for-loss-in-pipeline-split "
            "--num-layers-per-virtual-pipeline-stage 2",
            [3, 4, 4, 3],
            2,
        ),
        ("--pipeline-model-parallel-layout Et*2|(t|)*6,L", [3, 2, 2, 1], 2),
    ],
)
def test_uneven_stages(words, split, chunks):
    job = job_of(SMALL + "--pipeline-model-parallel-size 4 " + words)
    assert (job["parallel"]["split"], job["schedule"].get("chunks", 1)) == (split, chunks)


def test_a_plan_has_the_sizes_that_megatron_sends(tmp_path):
    line = (
        LLAMA_3_8B
        + "--pipeline-model-parallel-size 4 --use-distributed-optimizer "
        + "--overlap-grad-reduce --overlap-param-gather"
    )
    write_description(line.split(), tmp_path / "job.yaml", world_size=8)
    launch.run([launch.ECHELON, "plan", tmp_path / "job.yaml", "--effort", 0, "-o", tmp_path / "plan"])
    records = [json.loads(record) for record in (tmp_path / "plan").read_text().splitlines()]

    def sizes(kind, stage):
        return [
            one["bytes"]
            for one in records
            if one.get("kind") == kind and one["transfer"].endswith(f"@dp{stage}")
        ]

    layers, table = 8 * 218_103_808, 128_256 * 4096
    assert sizes("reducescatter", 1) == [4 * layers] and sizes("allgather", 3) == [2 * (layers + table)]
    assert max(sizes("reducescatter", 0)) == 160_000_000 and sum(sizes("allgather", 0)) == 2 * (
        layers + table
    )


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
        (SMALL + "--context-parallel-size 3", "context parallel size"),
        (SMALL + "--pipeline-model-parallel-layout (((t*99999)*99999)*9", "a layout is like"),
        (
            SMALL + "--pipeline-model-parallel-size 2 --pipeline-model-parallel-layout Et*3|t*3L",
            "of the 8 layers",
        ),
        (SMALL + "--group-query-attention --num-query-groups 3", "--num-query-groups"),
        (SMALL + EXPERTS + "--moe-layer-freq [0]+[1]*6", "an entry for each layer"),
        (SMALL + EXPERTS + "--moe-layer-freq [1]*99999*99999", "an entry for each layer"),
        (SMALL + EXPERTS + "--moe-layer-freq every", "an entry for each layer"),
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
