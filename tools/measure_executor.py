#!/usr/bin/env python3
"""Measures the schedulers, the cost of a run and the time to compile. See --help."""

import sys

from workloads.environment import enter_venv

if __name__ == "__main__":
    enter_venv()
    from workloads.executor_costs import main

    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
