#!/usr/bin/env python3
"""Measures long runs, kills, a lack of memory, crowded cores and growth. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("load_report")
