"""How long the simulator takes to answer for large jobs, and for a month of a cluster's jobs."""

import json
import random
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch

CLUSTER = {
    "generate": "rail-optimised",
    "hosts": 128,
    "host": {"gpu": "h100", "gpus": 8, "nics": 8, "nvlink": "360GB/s"},
    "nic": {"rate": "400Gbps", "latency": "2us"},
    "hosts_per_leaf": 8,
    "oversubscription": 2,
    "nccl": {"pxn": True},
}
SHARDED = {"zero": 1, "sequence_parallel": True}
JOBS: dict[str, dict[str, Any]] = {
    "405B, TP x CP x PP": {
        "model": "llama3-405b",
        "parallel": {"tp": 8, "cp": 2, "pp": 8, "dp": 8} | SHARDED,
        "batch": {"global": 1536},
        "schedule": {"kind": "interleaved", "chunks": 8},
    },
    "70B, TP x PP": {
        "model": "llama3-70b",
        "parallel": {"tp": 8, "pp": 4, "dp": 32} | SHARDED,
        "batch": {"global": 1024},
        "gradients": {"bucket": "200MB"},
    },
    "70B, FSDP": {"model": "llama3-70b", "parallel": {"dp": 1024, "zero": 3}, "batch": {"global": 2048}},
    "8B, HSDP": {"model": "llama3-8b", "parallel": {"dp": 1024, "shard": 64}, "batch": {"global": 1024}},
    "Mixtral, EP": {
        "model": "mixtral-8x22b",
        "parallel": {"tp": 2, "pp": 8, "dp": 64, "ep": 8} | SHARDED,
        "batch": {"global": 2048},
    },
    "DeepSeek-V3, DualPipe": {
        "model": "deepseek-v3",
        "parallel": {"pp": 16, "dp": 64, "ep": 64, "zero": 1},
        "batch": {"global": 7680},
        "schedule": "dualpipe",
    },
}
EXPERTS = {"layers": 12, "hidden": 2048, "heads": 16, "seq": 2048, "vocab": 51200, "experts": 64, "top_k": 2}


def month_of_jobs(seed: int, count: int = 2000) -> dict[str, Any]:
    """Most jobs are small and short, and together they keep about four fifths of the GPUs taken."""
    chance = random.Random(seed)
    jobs = []
    for number in range(count):
        gpus = chance.choices([1, 4, 8, 16, 32, 64, 128, 256], [15, 10, 20, 15, 15, 12, 8, 5])[0]
        model = chance.choice(
            ["gpt2-xl", "bert-large"] if gpus < 8 else ["llama3-8b", "gpt3-6.7b", "gpt2-xl"]
        )
        layouts: list[dict[str, int]] = [{"dp": gpus, "zero": chance.choice([0, 1, 3])}]
        if gpus >= 32:
            layouts.append({"tp": 4, "pp": 4, "dp": gpus // 16, "zero": 1})
        parallel = chance.choice(layouts)
        jobs.append(
            {
                "name": f"j{number}",
                "model": {"from": model, "heads": 32},
                "parallel": parallel,
                "batch": {"global": parallel["dp"] * (16 if "pp" in parallel else 4), "micro": 2},
                "gradients": {"bucket": "500MB"},
                "start": f"{chance.uniform(0, 30):.5f}d",
                "iterations": 1 + int(chance.expovariate(1 / 50_000)),
            }
        )
    return {"topology": CLUSTER, "horizon": "31d", "queue": "backfill", "jobs": jobs}


def _seconds(scenario: dict[str, Any], *flags: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "s.yaml").write_text(json.dumps(scenario))
        began = time.monotonic()
        launch.run([launch.ECHELON, "sim", file, *flags])
        return time.monotonic() - began


def _expert_job(gpus: int) -> dict[str, Any]:
    job = {
        "name": "j",
        "model": EXPERTS,
        "parallel": {"dp": gpus, "ep": 64},
        "batch": {"global": 8 * gpus, "micro": 8},
    }
    return {"topology": "leaf-spine", "jobs": [job | {"gradients": {"bucket": "100MB"}}]}


def run(options: Options) -> list[Result]:
    results = []
    for name, job in JOBS.items():
        progress(f"verdicts: {name}")
        seconds = _seconds({"topology": CLUSTER, "jobs": [{"name": "j", **job}]})
        results.append(compare(f"the default verdict: {name}", [seconds], [20], "the limit", "s"))
    small, large = (
        [_seconds(_expert_job(gpus), "--policy", "fair") for _ in range(3)] for gpus in (128, 1280)
    )
    results.append(
        compare(
            "an expert job on 1,280 GPUs, fair", large, [15 * one for one in small], "15x that on 128", "s"
        )
    )
    progress("verdicts: a month")
    month = _seconds(month_of_jobs(options.first_seed), "--policy", "fair")
    return [*results, compare("a month of 2,000 jobs, fair", [month], [300], "the limit", "s")]
