"""Describes a Megatron-LM job for `echelon sim` and `echelon plan`. Needs neither Megatron-LM nor PyTorch."""

from echelon._describing import DescriptionError
from echelon.megatron._description import describe, write_description

__all__ = ["DescriptionError", "describe", "write_description"]
