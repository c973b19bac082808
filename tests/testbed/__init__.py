"""Launches real NCCL, private networks and Soft-RoCE guests, for tests and benchmarks."""
