"""The learner beside the plan search, in the simulator, on reference scenarios and on random jobs."""

import json
import random
import tempfile
from pathlib import Path
from statistics import geometric_mean

from bench.options import Options
from bench.policies import file_of
from bench.results import Result, compare, progress
from tests.testbed import launch

REFERENCES = ["dense-fast", "fsdp", "moe", "pipeline-zero2", "testbed-pipeline"]
KINDS = ["pipeline", "fsdp", "expert"]
JOBS_OF_EACH_KIND = 12
FIRST_SEED = 1000  # The learner was tuned on other jobs.


def random_scenario(kind: str, seed: int) -> str:
    """Sizes are in forward passes' worth of the link, so that transfers matter."""
    chance = random.Random(seed)
    forward_ms = chance.choice([20, 50, 100])

    def size(least: float, most: float) -> int:
        return int(12.5e6 * forward_ms * chance.uniform(least, most))

    job: dict[str, object] = {"name": kind, "compute": {"forward": f"{forward_ms}ms"}}
    if kind == "pipeline":
        parallel = {
            "pp": chance.randint(2, 4),
            "dp": chance.choice([2, 4]),
            "zero": chance.choice([0, 1, 2, 2]),
        }
        batches, gradients = chance.choice([4, 6, 8]), {"size": size(1, 4)}
        job |= {
            "schedule": chance.choice(["1f1b", "1f1b", "gpipe", "zero-bubble"]),
            "activation": size(0.3, 1.5),
        }
    elif kind == "fsdp":
        parallel = {"pp": chance.choice([1, 1, 2]), "dp": chance.choice([2, 4, 8]), "zero": 3}
        batches, gradients = chance.choice([1, 2, 4]), {"size": size(0.5, 2)}
        job |= {"activation": size(0.2, 1)}
    else:
        parallel = {
            "pp": chance.randint(1, 2),
            "dp": chance.choice([4, 8]),
            "ep": chance.choice([2, 4]),
            "zero": chance.choice([0, 2]),
        }
        batches, gradients = chance.choice([1, 2, 4]), {"size": size(1, 3), "experts": size(1, 3)}
        job |= {"activation": size(0.1, 0.5), "alltoall": size(0.05, 0.3)}
    gradients["bucket"] = gradients["size"] // chance.choice([2, 4]) + 1
    job |= {
        "parallel": parallel,
        "layers": 4 * parallel["pp"],
        "batch": {"global": batches * parallel["dp"]},
        "gradients": gradients,
    }
    return json.dumps(
        {"topology": {"generate": "leaf-spine", "nic": "100Gbps", "hosts_per_leaf": 32}, "jobs": [job]}
    )


def gains_in(scenario: Path, policies: str, *flags: object) -> dict[str, float]:
    """Over fair sharing, in trials with jitter that neither the learner nor the search has seen."""
    setting = ["--classes", 1, "--jitter", "5%", "--trials", 16, "--json", *flags]
    runs = launch.result_of([launch.ECHELON, "sim", scenario, "--no-advice", "--policy", policies, *setting])[
        "runs"
    ]
    return {run["policy"]: run["trials"]["gain"] for run in runs}


def _rows(case: str, all_gains: list[dict[str, float]]) -> list[Result]:
    mean = {policy: geometric_mean(gains[policy] for gains in all_gains) for policy in all_gains[0]}
    peers = {"the plan": mean["echelon"], "static": mean["static"]}
    return [
        compare(case, [mean["learned"]], [gain], name, "x fair", higher_is_better=True)
        for name, gain in peers.items()
    ]


def run(_: Options) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        groups = {name: [file_of(name)] for name in REFERENCES}
        for kind in KINDS:
            files = groups[f"{JOBS_OF_EACH_KIND} random {kind} jobs"] = [
                Path(folder) / f"{kind}{n}.yaml" for n in range(JOBS_OF_EACH_KIND)
            ]
            for number, file in enumerate(files):
                file.write_text(random_scenario(kind, FIRST_SEED + number))
        results, every = [], []
        for case, files in groups.items():
            progress(case)
            gains = [gains_in(file, "static,learned,echelon") for file in files]
            results += _rows(case, gains)
            every += gains
    worst = min(gains["learned"] for gains in every)
    return [
        *results,
        *_rows("all", every),
        compare("the worst job", [worst], [1], "fair sharing", "x fair", higher_is_better=True),
    ]
