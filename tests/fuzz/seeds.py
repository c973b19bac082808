"""Valid inputs for each parser, from which the fuzzer starts."""

import struct

from tests.testbed.nccl import ROOT
from tests.traces import writers
from tests.traces.writers import COLLECTIVE, COMPUTE, RECEIVE, SEND, node

BETWEEN_RANKS = b"=RANK="
INPUTS = ROOT / "tests/cli/inputs"
LOG_CASES = ["log-debug-lines", "log-one-rank-line", "log-split-groups", "log-without-mpi"]


def _chakra(rank: int, **recorded: int) -> bytes:
    return writers.chakra(
        [
            node(0, COMPUTE, 5, [], [], **recorded),
            node(1, COLLECTIVE, 0, [0], [9], comm_type=0, comm_size=64, pg_name="1"),
            node(2, RECEIVE if rank else SEND, 0, [1], comm_size=8, comm_src=0, comm_dst=1, comm_tag=3),
            node(3, COMPUTE, 0, [2], [0], num_ops=1000, tensor_size=8, is_cpu_op=1),
            node(4, COLLECTIVE, 3, [3], comm_type=2, comm_size=8, involved_dim=[True, False]),
        ]
    )


def _kineto(rank: int) -> bytes:
    profile = writers.Profile(rank, 2)
    profile.distribution["pg_config"] = [{"pg_name": "0-1", "ranks": [0, 1]}]
    profile.step(1, 0, 400)
    profile.kernel(1, 5, 50)
    record = profile.call("cudaEventRecord", 4)
    profile.annotated("all_reduce", 64, 10, 55, 40)
    profile.described("allgather", 8, 20, 95, 10, [0, 1])
    profile.annotated(["send 0->1", "recv 1<-0"][rank], 8, 30, 105, 5)
    profile.alltoall([[1, 2], [0, 3]], 8)
    wait: writers.Event = {
        "correlation": profile.call("cudaStreamWaitEvent", 40),
        "stream": 20,
        "wait_on_stream": 7,
    }
    profile.span(
        "cuda_sync", "Stream Wait Event", 40, 1, {**wait, "wait_on_cuda_event_record_corr_id": record}
    )
    profile.kernel(50, 110, 20)
    profile.call("cudaDeviceSynchronize", 60, 80)
    profile.call("cudaStreamSynchronize", 150, 2)
    return profile.text().encode()


def _wires() -> dict[str, list[bytes]]:
    def piece(data: bytes) -> bytes:
        return bytes([len(data)]) + data

    def packet(kind: int, numbers: tuple[int, int, int, int], payload: bytes) -> bytes:
        return b"\1" + struct.pack("<QIBBHIIII", 0, 0, kind, 0, 0, *numbers) + piece(payload)

    identity = b"EchL" + struct.pack("<HB14sB", 3, 1, b"", 4)
    credit = struct.pack("<IIQIiI20x", 0, 1, 0, 64, 0, 0)
    arp = b"\xff" * 12 + bytes.fromhex("0806 0001 0800 0604 0001") + bytes(20)
    return {
        "set-up": [
            b"\0" + piece(identity + b"\0\1") * 3,
            b"\1" + identity,
            b"\2\2" + bytes(24) + b"\3\1" * 42,
        ],
        "tcp-replies": [
            piece(struct.pack("<HHIIiI", 1, 0, 1, 64, 0, 0))
            + b"\0"
            + piece(struct.pack("<HHI", 2, 0, 1))
            + b"\0"
        ],
        "tcp-chunks": [
            piece(struct.pack("<4BIII", 0, index, 1, 0, 3, 0, 3) + b"abc") + b"\0" for index in (0, 1)
        ],
        "packets": [
            b"\0\0" + packet(2, (0, 0, 0, len(credit)), credit) + packet(3, (1, 0, 0, 9), b"") * 3,
            b"\1\0"
            + packet(2, (1, 0, 2, 4), b"cd")
            + packet(1, (0, 1, 0, 4), b"ab")
            + (b"\0" + piece(arp)) * 2,
        ],
    }


def seeds() -> dict[str, list[bytes]]:
    header = "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 pp: 2 ga: 2"
    header += " checkpoints: 1 0 checkpoint_initiates: 1 1"
    rows = ["a -1 5 ALLGATHER 8 5 ALLTOALL_EP 8 5 REDUCESCATTER_DP_EP 8 1"] * 2
    shared = ["all_reduce tp_group 2 8", "all_gather dp_group 2 8", "all_reduce embedding_group 2 8"]
    stages = [[*shared, "isend pp_group 1 8 send_next"], [*shared, "irecv pp_group 1 8 recv_prev"]]
    log = writers.nccl_log([(0, 1), (1 << 20, 50), (1 << 30, 9000)], 2, 2, 1.5)
    texts = {
        "aicb": [
            writers.aicb(header, rows),
            writers.aicb("MICRO", rows),
            writers.aicb("HYBRID_DLRM 0", rows),
            writers.aicb("HYBRID_CUSTOMIZED", [rows[0] + " MODEL", rows[0] + " HYBRID_MODEL_DATA"]),
            (ROOT / "examples/traces/pipeline.txt").read_text(),
        ],
        "aicb-calls": [writers.aicb_calls(stages, 4), writers.aicb_calls([shared[:2]], 4).split("\n", 1)[1]],
        "config": [
            '{"model_type": "gemma3", "text_config": {"layer_types": ["sliding_attention"], "n_embd": 8}}',
            '{"model_type": "llama4_text", "moe_layers": [1], "head_dim": null, "tie_word_embeddings": true}',
            '{"model_type": "dbrx", "d_model": 8, "n_layers": 2, "n_heads": 2, "vocab_size": 9}',
            '{"model_type": "deepseek_v3", "hidden_size": 8, "n_layer": 4, "n_head": 2, "vocab_size": 9, '
            '"intermediate_size": 8, "moe_intermediate_size": 4, "num_experts": 8, "kv_lora_rank": 2, '
            '"qk_rope_head_dim": 2, "qk_nope_head_dim": 2, "v_head_dim": 2, "mlp_layer_types": ["dense"]}',
        ],
        "coflow": ["3 2\n1 0 2 0 1 2 2:4.0 0:1\n2 10 1 2 1 1:0.5\n"],
        "groups": ['{"0": [0, 1], "1.0": []}', """['[{"pg_name": "0", "ranks": [0, 1]}]']"""],
        "ibnetdiscover": [
            (INPUTS / "topology-dumps/ib.txt").read_text(),
            (INPUTS / "fabric.txt").read_text(),
        ],
        "nccl-json": [(INPUTS / "log-json/run.json").read_text()],
        "nccl-log": [
            log,
            *((INPUTS / name / "run.log").read_text() for name in LOG_CASES),
            "# Collective test starting: all_reduce_perf\n" + log.replace("\n", "\n[1,0]<stdout>:"),
            "3: " + log.splitlines()[-2],
        ],
        "nccl-conf": ["# a\nNCCL_SOCKET_IFNAME==lo\nexport A='b' # c\r\n\nD"],
        "plan": [(ROOT / "tests/formats/plan-v1.jsonl").read_text()],
        "scenario": [
            "topology: {generate: leaf-spine, hosts: 2, nic: 1Gbps, fabric: {weights: [2, 1],\n"
            "  ecn: {min: 1, max: 2},\n"
            "  proxy: {pause: 1us}, dcqcn: {gain: 1%}, faults: [{between: [h0, leaf0], at: 1s, loss: 1%}]}}\n"
            "jobs: [{name: j, tasks: [{id: s, send: 1, ranks: [0, 1]}]}]\n",
            "topology: {generate: fat-tree, nic: 1Gbps, hosts_per_leaf: 2}\njobs:\n- name: j\n"
            "  model: {layers: 2, hidden: 64, heads: 2, seq: 8, vocab: 8}\n"
            "  parallel: {pp: 2, dp: 2}\n  batch: {global: 4, micro: 1}\n",
            "topology: {topology: [Ring, Switch], npus_count: [2, 2], bandwidth: [1, 2], latency: [0, 5]}\n"
            "jobs: [{name: j, tasks: [{id: a, compute: 1ms, rank: 0}, "
            "{id: x, send: 1MB, ranks: [0, 1], after: [a]}]}]",
        ],
        "simai": [
            "4 2 1 1 4 A100\n2 3\n0 2 80Gbps 1us 0\n1 2 80Gbps 1us 0\n0 3 8Gbps 0.5ms 0\n1 3 8Gbps 0.5ms 0\n"
        ],
        "slurm": [
            "SwitchName=t Switches=s[0-1]\nSwitchName=s0 Nodes=r[1-2]n[09-10,012] LinkSpeed=1\n"
            "SwitchName=s1 Nodes=a,b\n",
            "BlockName=b1 Nodes=n[1-4]\nBlockSizes=4,8\n",
            *(file.read_text() for file in sorted(INPUTS.glob("slurm-s*/*"))),
        ],
        "slurm-yaml": [(INPUTS / "slurm-yaml/topology.yaml").read_text()],
        "units": ["01.5 GiB", "1100 Gb/s", "22e3us", "34:1", "45%"],
    }
    found = {parser: [text.encode() for text in samples] for parser, samples in texts.items()}
    found["chakra"] = [
        _chakra(0) + BETWEEN_RANKS + _chakra(1),
        _chakra(0, tid=3) + BETWEEN_RANKS + _chakra(1, tid=3),
    ]
    found["kineto"] = [_kineto(0), _kineto(0) + BETWEEN_RANKS + _kineto(1)]
    recordings = sorted((ROOT / "tests/formats/recording-v1").iterdir())
    found["recording"] = [BETWEEN_RANKS.join(file.read_bytes() for file in recordings)]
    found["report"] = [(ROOT / "tests/formats/report-v1/h0.report").read_bytes()]
    return found | _wires()
