"""How fast traces become job graphs, and how time and memory grow with their size."""

import gzip
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.options import Options
from bench.process import Timed, timed
from bench.results import Result, compare, progress
from tests.testbed import launch, samples
from tests.traces import writers

RANKS = 4
KERNELS_FOR_EACH_COLLECTIVE = 20
REAL_PROFILE = samples.FOLDER / "kineto/hta_nccl_metadata/nccl_data.json.gz"
PYTHON_READER = (
    "import json, pathlib, sys\nfor f in pathlib.Path(sys.argv[1]).iterdir(): json.loads(f.read_bytes())"
)


def write_kineto(folder: Path, scale: int) -> None:
    """An operator, a launch and a kernel at a time, laid out as PyTorch does."""
    profile = writers.Profile(0, RANKS)
    operator: writers.Event = {
        "External id": 1,
        "Input Dims": [[64, 1024], [1024, 1024], []],
        "Input type": ["float", "float", "Scalar"],
    }
    for index in range(10_000 * scale):
        now = 100 * index
        profile.span("cpu_op", "aten::addmm", now, 30, operator)
        profile.kernel(
            now + 5,
            now + 15,
            80,
            "void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_128x256_16x3_nn_align4>(Params)",
        )
        if index % KERNELS_FOR_EACH_COLLECTIVE == 0:
            profile.annotated("all_reduce", 1 << 20, now + 40, now + 95, 300)
            profile.call("cudaStreamWaitEvent", now + 450)
    text = profile.text().replace('{"ph"', '\n  {\n    "ph"').replace('"ts"', '\n    "ts"')
    for rank in range(RANKS):
        (folder / f"rank{rank}.json").write_text(text.replace('"rank": 0', f'"rank": {rank}', 1))


def write_chakra(folder: Path, scale: int, block: int = 10) -> None:
    """A chain, with a residual edge around each block. Nodes inside a block can be joined."""
    nodes = []
    for index in range(50_000 * scale):
        after = [
            other for other in (index - 1, index - 1 - block if index % block == 0 else -1) if other >= 0
        ]
        nodes.append(
            writers.node(index, writers.COMPUTE, 50, after, is_cpu_op=0, num_ops=1 << 30)
            if (index + 1) % KERNELS_FOR_EACH_COLLECTIVE
            else writers.node(index, writers.COLLECTIVE, 0, after, comm_type=0, comm_size=1 << 20)
        )
    writers.write_chakra(folder, dict.fromkeys(range(RANKS), nodes))


def unpack_real_profile(folder: Path, _: int) -> None:
    (folder / "profile.json").write_bytes(gzip.decompress(REAL_PROFILE.read_bytes()))


def _made(folder: Path, write: Callable[[Path, int], None], scale: int) -> Path:
    """In another process, because a child's peak memory starts at its parent's."""
    folder.mkdir()
    writer = multiprocessing.Process(target=write, args=(folder, scale))
    writer.start()
    writer.join()
    return folder


def _read(folder: Path) -> Timed:
    return timed([launch.ECHELON, "replay", folder, "--summary", "--json"])


def _millions(run: Timed, key: str) -> float:
    return float(json.loads(run.output or "")["trace"][key] / 1e6)


def _beside_python(case: str, folder: Path, runs: int) -> Result:
    pairs = [(_read(folder), timed([sys.executable, "-c", PYTHON_READER, folder])) for _ in range(runs)]
    size = _millions(pairs[0][0], "bytes")
    ours, peer = ([size / run.seconds for run in side] for side in zip(*pairs, strict=True))
    return compare(
        f"{case}, {size:.0f} MB", ours, peer, "Python's json, parsing alone", "MB/s", higher_is_better=True
    )


def _growth(case: str, small: Path, large: Path, key: str, unit: str, runs: int) -> list[Result]:
    sides = list(zip(*[(_read(large), _read(small)) for _ in range(runs)], strict=True))
    case = f"{case}, {_millions(sides[0][0], key):.3g} {unit}"
    peer = "a tenth of the size"
    ours, theirs = ([_millions(run, key) / run.seconds for run in side] for side in sides)
    speed = compare(f"{case}: speed", ours, theirs, peer, f"{unit}/s", higher_is_better=True)
    ours, theirs = ([1e3 * run.gigabytes / _millions(run, key) for run in side] for side in sides)
    return [speed, compare(f"{case}: memory", ours, theirs, peer, f"MB/{unit}")]


def run(options: Options) -> list[Result]:
    runs = options.runs or 7
    with tempfile.TemporaryDirectory() as name:
        progress("writing traces")
        root = Path(name)
        writes: dict[str, Callable[[Path, int], None]] = {
            "kineto": write_kineto,
            "chakra": write_chakra,
            "dense": partial(write_chakra, block=1),
        }
        kineto, chakra, dense = (
            [_made(root / f"{kind}{scale}", write, scale) for scale in (1, 10)]
            for kind, write in writes.items()
        )
        results = [_beside_python("Kineto", kineto[1], runs)]
        if REAL_PROFILE.exists():
            results.append(_beside_python("Kineto, real", _made(root / "real", unpack_real_profile, 1), runs))
        results += _growth("Kineto", kineto[0], kineto[1], "bytes", "MB", runs)
        results += _growth("Chakra", chakra[0], chakra[1], "records", "Mnode", runs)
        return results + _growth("Chakra, no node joined", dense[0], dense[1], "records", "Mnode", runs)
