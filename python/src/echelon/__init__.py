"""Hints for Echelon's NCCL plugin. They do nothing while the plugin is not loaded."""

from echelon._hints import Flow, Role, available, mark_iteration, role

__all__ = ["Flow", "Role", "available", "mark_iteration", "role"]
