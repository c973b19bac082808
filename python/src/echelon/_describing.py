"""What the converters from frameworks' settings share."""

from __future__ import annotations

import os


class DescriptionError(ValueError):
    """The settings are incomplete or inconsistent, or ask for something that Echelon cannot describe."""


def divide(whole: int, whole_name: str, part: int, part_name: str) -> int:
    if whole % part:
        raise DescriptionError(f"{whole_name} ({whole}) must be a multiple of {part_name} ({part})")
    return whole // part


def world_size_of(given: int | None) -> int:
    size = str(os.environ.get("WORLD_SIZE") if given is None else given)
    if not size.isdecimal() or int(size) < 1:
        raise DescriptionError("give the number of ranks, 1 or more, as --world-size or WORLD_SIZE")
    return int(size)
