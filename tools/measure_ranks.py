#!/usr/bin/env python3
"""Times data-parallel training on two ranks. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("ranks_report")
