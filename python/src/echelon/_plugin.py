"""Finds the plugin's table of hints in this process. Only NCCL ever loads the plugin."""

from __future__ import annotations

import ctypes
import math
import os
import sys
import time


class Table(ctypes.Structure):
    """`echelon_hints_v1` of echelon/hints.h. The calls are too short to give up the GIL for."""

    _fields_ = [
        ("mark_iteration", ctypes.PYFUNCTYPE(None)),
        ("set_role", ctypes.PYFUNCTYPE(None, ctypes.c_int)),
        ("set_deadline", ctypes.PYFUNCTYPE(None, ctypes.c_double)),
    ]


_found: Table | None = None
_missed_at = -math.inf


def find(trust_miss_for: float = 0) -> Table | None:
    """A miss searches the library path, so frequent callers may trust one for some seconds."""
    global _found, _missed_at
    if _found is None and sys.platform == "linux" and time.monotonic() - _missed_at >= trust_miss_for:
        try:
            library = ctypes.CDLL("libnccl-net-echelon.so", os.RTLD_NOLOAD)
            _found = Table.in_dll(library, "echelonHints_v1")
        except (OSError, ValueError):  # Not loaded, or too old to take hints.
            _missed_at = time.monotonic()
    return _found
