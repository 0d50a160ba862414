#!/usr/bin/env python3
"""Measures the schedulers, the cost of a run and the time to compile. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("executor_costs")
