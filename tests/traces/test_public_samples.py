"""Real files, against the counts of independent decoders."""

import pytest

from tests.cli.test_commands import echelon
from tests.traces.replaying import end_of, operations_in, refusal, replay, summary_of

AICB = "simai/workloads_aicb/"
COUNTS = {
    "chakra/real_2rank_allreduce": (3268, {"allreduce": (4, 17179869184)}),
    "chakra/real_ddp_rank0": (3664, {"allreduce": (5, 102228128), "broadcast": (2, 212904)}),
    "chakra/astra_sendrecv_ring8": (280, {"send": (112, 14680064), "recv": (112, 14680064)}),
    "chakra/torus3d_groups": (40, {"allreduce": (24, 25165824)}),
    "chakra/stage_dense_dp2_tp2_pp2": (
        2816,
        {
            "allgather": (384, 3221225472),
            "allreduce": (80, 8002732032),
            "reducescatter": (256, 4294967296),
            "send": (32, 268435456),
            "recv": (32, 268435456),
        },
    ),
    "chakra/stage_fsdp_dp4_pp4": (
        4792,
        {
            "allgather": (256, 11811160064),
            "allreduce": (8, 1048576000),
            "reducescatter": (128, 23622320128),
            "send": (192, 1610612736),
            "recv": (192, 1610612736),
        },
    ),
    "kineto/hta_nccl_metadata": (40573, {"allreduce": (15, 306684384), "broadcast": (6, 638712)}),
    AICB + "G13B-M1-C02_GPT13B_megatron_tp8_pp1_mbs1_sp_A100.txt": (
        172,
        {
            "allgather": (161, 6604062720),
            "allreduce": (11, 3618267152),
            "broadcast": (1, 16384),
            "reducescatter": (161, 9852682240),
        },
    ),
    AICB + "L7B-D1-C02_Llama7B_deepspeed_zero3_A100.txt": (
        12,
        {"allgather": (12, 3496004), "reducescatter": (1, 1889785610)},
    ),
    AICB + "all_to_all.txt": (19, {"alltoall": (19, 2147479552)}),
    "simai/workloads_simai/microAllReduce.txt": (2, {"allreduce": (2, 83886080)}),
}
for ranks in (4, 8, 16):
    for name in ("all_gather", "all_reduce", "all_to_all", "reduce_scatter"):
        COUNTS[f"chakra/astra_microbenchmarks/{name}/{ranks}npus_1MB"] = (
            ranks,
            {name.replace("_", ""): (ranks, ranks << 20)},
        )


@pytest.mark.parametrize("sample", COUNTS)
def test_counts(sample, data):
    assert (summary_of(data / sample)["records"], operations_in(data / sample)) == COUNTS[sample]
    assert end_of(data / sample) > 0


@pytest.mark.parametrize(
    ("sample", "ranks", "records", "calls"),
    [
        ("kineto/dlrm_8rank", 8, 26538, 64),
        ("kineto/hta_128rank_sample", 128, 9575, 20),
        ("simai/workloads_simai/workload_analytical.txt", 9216, 1789, 3540),
    ],
)
def test_sizes(sample, ranks, records, calls, data):
    trace = summary_of(data / sample)
    assert (trace["ranks"], trace["records"]) == (ranks, records)
    assert sum(total["count"] for total in trace["operations"].values()) == calls


def test_refusals(data):
    silent = list((data / "kineto/hta_edge_cases").iterdir())
    assert silent and all("has no communication in it" in refusal("replay", file) for file in silent)
    short = data / AICB / "L65B-M1-C05_Llama65B_megatron_tp8_pp1_mbs1_A100.txt"
    assert "declares 839 rows but has 33" in refusal("replay", short)


def test_dlrm_takes_as_long_as_it_did_and_longer_on_a_slow_network(data):
    trace = data / "kineto/dlrm_8rank"
    assert "the cluster is dgx-v100" in echelon("replay", trace).stderr
    steps = replay(trace, "--topology", "dgx-v100")["runs"][0]["intervals"]
    assert [step["rank"] for step in steps] == list(range(8))
    assert [step["replayed_s"] for step in steps] == pytest.approx(
        [step["recorded_s"] for step in steps], rel=0.1
    )
    slow = replay(trace, "--link-rate", "1Gbps")["runs"][0]["intervals"]
    assert all(step["replayed_s"] > 2 * step["recorded_s"] for step in slow)


@pytest.mark.parametrize(("ranks", "time_us"), [(4, 32.3), (8, 41.2), (16, 51.6)])
def test_astra_sims_own_trace_and_network(ranks, time_us, data):
    trace = data / f"chakra/astra_microbenchmarks/all_reduce/{ranks}npus_1MB"
    network = data / f"astra_network/configs/Ring_{ranks}npus.yml"
    assert end_of(trace, "--topology", network) == pytest.approx(time_us * 1e-6, rel=0.01)
