#!/usr/bin/env python3
"""Times whole training steps in Oarlock and in each installed peer. See --help."""

from workloads.environment import launch

if __name__ == "__main__":
    launch("comparison")
