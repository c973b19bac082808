"""Describes a torchtitan job for `echelon sim` and `echelon plan`. Needs neither torchtitan nor PyTorch."""

from echelon._describing import DescriptionError
from echelon.torchtitan._configuration import read_configuration
from echelon.torchtitan._description import describe

__all__ = ["DescriptionError", "describe", "read_configuration"]
