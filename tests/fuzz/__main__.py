"""Runs libFuzzer on the parsers, one on each core. Corpora, logs and findings stay in build/fuzz."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.fuzz.seeds import seeds
from tests.testbed.nccl import BUILD

FOLDER = BUILD / "fuzz"
SEEDS = seeds()
# The largest job that a file may ask for takes this much, under the sanitizers.
LIMITS = ["-timeout=120", "-rss_limit_mb=8192", "-max_len=8192"]


def is_clean(parser: str, seconds: int) -> bool:
    corpus = FOLDER / "corpus" / parser
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[parser]):
        (corpus / f"seed{index}").write_bytes(seed)
    flags = [*LIMITS, f"-max_total_time={seconds}", f"-artifact_prefix={FOLDER}/{parser}-"]
    log = FOLDER / f"{parser}.log"
    with log.open("w") as output:
        # The sanitizers' fixed address ranges clash with the wide randomisation of newer kernels.
        command = ["setarch", "-R", str(FOLDER / "bin/fuzz-parsers"), *flags, str(corpus)]
        status = subprocess.run(command, stderr=output, env={**os.environ, "FUZZ_PARSER": parser}).returncode
    last = log.read_text(errors="replace").splitlines()[-1]
    print(f"{parser}: {last if status == 0 else f'FAILED; see {log}'}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"by default all: {', '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser (600)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parsers) - set(SEEDS):
        parser.error(f"no parser is called {', '.join(unknown)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lambda name: is_clean(name, arguments.seconds), arguments.parsers or SEEDS))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
