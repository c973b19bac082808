"""Published training runs as scenarios, with the settings that their sources state or imply."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.testbed import samples

Row = dict[str, str]


@dataclass(frozen=True)
class Run:
    table: str
    size: float  # Runs of one model size have the same.
    cluster: str
    job: dict[str, Any]


def _dgx_a100(gpu: str, nics: int) -> dict[str, Any]:
    nvlink = {"rate": "300GB/s", "efficiency": "78%", "latency": "0.8us"}
    return {
        "generate": "rail-optimised",
        "host": {"gpu": gpu, "gpus": 8, "nics": nics, "nvlink": nvlink},
        "nic": {"rate": "200Gbps", "efficiency": "96%", "latency": "2us"},
        "hosts_per_leaf": 20,
    }


CLUSTERS = {
    "a100_80gb": "dgx-a100",
    "h100_80gb": "dgx-h100",
    "a100_40gb": _dgx_a100("a100-40gb", 8),
    "four_nics": _dgx_a100("a100", 4),
}


def rows_of(name: str) -> list[Row]:
    with (samples.FOLDER / "measured" / name).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _numbers(row: Row, *keys: str, **renamed: str) -> dict[str, int]:
    return {key: int(row[column]) for key, column in ({key: key for key in keys} | renamed).items()}


def _run(table: str, cluster: str, job: dict[str, Any], seconds: object) -> Run:
    size = job["model"]["layers"] * job["model"]["hidden"] ** 2
    return Run(table, size, cluster, job | {"measured": f"{seconds}s"})


def _megatron_a100(row: Row) -> Run:
    job: dict[str, Any] = {
        "model": _numbers(row, "layers", "hidden", "heads", "seq", "vocab"),
        "parallel": _numbers(row, "tp", "pp", "dp"),
        "batch": {"global": int(row["global_batch"]), "micro": int(row["micro_batch"])},
        "recompute": "full",
    }
    if row["chunks_per_stage"] != "1":
        job["schedule"] = {"kind": "interleaved", "chunks": int(row["chunks_per_stage"])}
    if row["ddp_impl"] == "torch":
        job["gradients"] = {"bucket": "400MB"}
    return _run("Megatron A100", "a100_80gb", job, row["derived_iter_s"])


def _megatron_h100(row: Row) -> Run:
    """The table gives no micro-batch or schedule, so they are 1 and 1F1B."""
    job = {
        "model": _numbers(row, "layers", "hidden", "heads", "seq", "vocab"),
        "parallel": _numbers(row, "tp", "pp", "dp") | {"zero": 1, "sequence_parallel": row["tp"] != "1"},
        "batch": {"global": int(row["global_batch"])},
        "gradients": {"bucket": "400MB"},
    }
    return _run("Megatron H100", "h100_80gb", job, row["derived_iter_s"])


def _vtrain(row: Row, table: str, cluster: str) -> Run:
    shape = _numbers(
        row, layers="# layers", hidden="hidden size", heads="attention heads", seq="sequence length"
    )
    job = {
        "model": shape | {"vocab": 51200},
        "parallel": _numbers(row, tp="tensor parallelism", pp="pipeline parallelism", dp="data parallelism"),
        "batch": {"global": int(row["global batch"]), "micro": int(row["micro batch"])},
        "recompute": "full",
    }
    return _run(table, cluster, job, float(row["iteration time (ms)"]) / 1000)


def _mpt(row: Row) -> Run:
    job = {
        "model": _numbers(row, "layers", "hidden", "heads", "seq") | {"vocab": 50368},
        "parallel": {"dp": int(row["gpus"]), "zero": 3 if row["sharding"] == "FULL_SHARD" else 2},
        "batch": {"global": int(row["global_batch"]), "micro": int(row["micro_batch"])},
        "recompute": "full" if row["act_checkpoint"] == "True" else "none",
        "precision": "fp8" if "fp8" in row["precision"] else "bf16",
        "attention": "flash",
        "framework": "pytorch",
    }
    return _run("MPT", row["gpu"], job, row["derived_iter_s"])


def _bridge_fp8() -> list[Run]:
    """From Megatron-Bridge's performance archive (067f987). The models of examples/published are left out."""

    def run(model: str, sequence: int, batch: int, chunks: int, tokens_a_gpu: int, **parallel: int) -> Run:
        gpus = parallel.get("tp", 1) * parallel.get("pp", 1) * parallel["dp"]
        job = {
            "model": {"from": model, "seq": sequence},
            "parallel": {"zero": 1, "sequence_parallel": "tp" in parallel} | parallel,
            "batch": {"global": batch},
            "schedule": {"kind": "interleaved", "chunks": chunks},
            "precision": "fp8",
            "overlap": {"tp": True, "ep": True, "parameters": True},
            "measured": f"{batch * sequence / gpus / tokens_a_gpu}s",
        }
        return Run("Megatron H100, FP8", gpus, "h100_80gb", job)

    return [
        run("llama3-8b", 8192, 128, 1, 14451, dp=8, zero=3),
        run("llama3-70b", 8192, 256, 5, 1664, tp=4, pp=8, dp=2),
        run("llama3-70b", 4096, 32, 5, 1638, tp=4, pp=4, dp=2),
        run("qwen3-30b-a3b", 4096, 1024, 12, 9058, pp=2, dp=8, ep=8),
    ]


def by_calibration() -> dict[str, list[Run]]:
    """Keyed by the shipped calibration that each list is for."""
    mpt = [_mpt(row) for row in rows_of("mpt_fsdp.csv")]
    on_h100 = [run for run in mpt if run.cluster == "h100_80gb"]
    return {
        "a100-megatron": [
            *map(_megatron_a100, rows_of("megatron_sc21_a100.csv")),
            *(
                _vtrain(row, "vTrain, many hosts", "four_nics")
                for row in rows_of("vtrain_multi_host_a100.csv")
            ),
            *(
                _vtrain(row, "vTrain, one host", "a100_40gb")
                for row in rows_of("vtrain_single_host_a100.csv")
            ),
        ],
        "h100-megatron": list(map(_megatron_h100, rows_of("megatron_core_h100.csv"))),
        "h100-megatron-fp8": _bridge_fp8(),
        "a100-pytorch": [run for run in mpt if run.cluster != "h100_80gb"],
        "h100-pytorch": [run for run in on_h100 if run.job["precision"] == "bf16"],
        "h100-pytorch-fp8": [run for run in on_h100 if run.job["precision"] == "fp8"],
    }


def write(runs: list[Run], folder: Path) -> list[Path]:
    """A scenario for each table and cluster. A job's name begins with its table and a colon."""
    folder.mkdir()
    for index, (table, cluster) in enumerate(sorted({(run.table, run.cluster) for run in runs})):
        own = [run for run in runs if (run.table, run.cluster) == (table, cluster)]
        jobs = [{"name": f"{table}: {number}", **run.job} for number, run in enumerate(own)]
        (folder / f"{index}.yaml").write_text(json.dumps({"topology": CLUSTERS[cluster], "jobs": jobs}))
    return sorted(folder.iterdir())
