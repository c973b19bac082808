"""Reads a torchtitan configuration, and the overrides of its command line."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echelon._describing import DescriptionError

_LARGEST_FILE = 16_000_000


def read_configuration(file: str | os.PathLike[str], overrides: Sequence[str] = ()) -> dict[str, Any]:
    """`overrides` are words like those of torchtitan's command line: `--training.seq_len 4096`."""
    try:
        with Path(file).open("rb") as opened:
            content = opened.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise ValueError("is above the limit of 16 MB")
        text = content.decode("utf-8-sig")
        configuration = json.loads(text) if text.lstrip().startswith("{") else _parse_toml(text)
    except RecursionError:
        raise DescriptionError(f"{file}: is nested too deeply") from None
    except (OSError, ValueError) as error:
        raise DescriptionError(f"{file}: {error}") from None
    for key, value in _pairs_in(overrides):
        *sections, name = key.replace("-", "_").split(".")
        table = configuration
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise DescriptionError(f"--{key}: {section} is not a section")
        is_negated = name.startswith("no_") and value is True
        table[name[3:] if is_negated else name] = False if is_negated else value
    return dict(configuration)


def _parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info < (3, 11):
        raise ValueError("reading TOML needs Python 3.11 or later")
    import tomllib

    return tomllib.loads(text)


def _pairs_in(words: Sequence[str]) -> list[tuple[str, object]]:
    pairs: list[tuple[str, object]] = []
    parts = [part for one in words for part in (one.split("=", 1) if one.startswith("--") else [one])]
    for word in parts:
        if word.startswith("--") and "." in word:
            pairs.append((word[2:], True))
        elif pairs and pairs[-1][1] is True and not word.startswith("--"):
            switches: dict[str, object] = {"true": True, "false": False}
            value = int(word) if word.removeprefix("-").isdecimal() else switches.get(word.lower(), word)
            pairs[-1] = (pairs[-1][0], value)
        else:
            raise DescriptionError(f"{word} is not like --training.seq_len 4096")
    return pairs
