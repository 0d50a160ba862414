#!/usr/bin/env python3
"""Measures the memory that recomputation saves and the time that it costs. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("memory")
