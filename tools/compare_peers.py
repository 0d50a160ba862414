#!/usr/bin/env python3
"""Times whole training steps in Oarlock and in each installed peer. See --help."""

import sys

from workloads.environment import enter_venv

if __name__ == "__main__":
    enter_venv()
    from workloads.comparison import main

    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
