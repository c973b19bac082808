"""Finds the released NCCL libraries that `./dev` installed, and the system's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ECHELON_BUILD", ROOT / "build"))
CACHE = Path(
    os.environ.get(
        "ECHELON_CACHE", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "echelon"
    )
)
RELEASES = (Path(__file__).parent / "nccl-releases.txt").read_text().split()
SYSTEM = "system"


def system_library() -> Path | None:
    ldconfig = shutil.which("ldconfig") or "/sbin/ldconfig"
    listing = subprocess.run([ldconfig, "-p"], capture_output=True, text=True, check=True).stdout
    found = re.search(r"libnccl\.so\.2 .*=> (.*)", listing)
    return Path(found[1]) if found else None


def library(release: str) -> Path | None:
    """`release` is an entry of RELEASES, or SYSTEM."""
    if release == SYSTEM:
        return system_library()
    path = CACHE / "nccl" / release / "lib/libnccl.so.2"
    return path if path.exists() else None


def newest() -> str | None:
    return next((release for release in [*reversed(RELEASES), SYSTEM] if library(release)), None)
