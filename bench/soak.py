"""What the plugin holds after communicators have come and gone for twenty minutes, on all transports."""

from concurrent.futures import ThreadPoolExecutor

from bench.options import Options
from bench.results import Result, compare, progress
from tests.testbed import launch, nccl

SECONDS = 1200


def _soak(transport: str) -> list[Result]:
    name = "plugin:minimal11" if transport == "plugin" else transport
    held = launch.result_of(launch.over(name, [str(nccl.BUILD / "bin/soak-load"), str(SECONDS)]))
    case = f"{transport}, after {held['replaced']} communicators"
    return [
        compare(case, [last], [held["early"][unit]], "halfway", unit) for unit, last in held["last"].items()
    ]


def run(options: Options) -> list[Result]:
    progress(f"soaking for {SECONDS // 60} minutes")
    with ThreadPoolExecutor() as pool:
        return [row for rows in pool.map(_soak, options.transports) for row in rows]
