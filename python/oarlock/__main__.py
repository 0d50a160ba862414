"""Runs the `oarlock` command as `python -m oarlock`."""

import sys

from oarlock._cli.main import main

sys.exit(main())
