import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from executor.distributed.launching import needs_mpi
from executor.distributed.scenarios import accumulated
from measuring.ranks.network import two_machines
from support import TESTS


@needs_mpi
def test_ranks_in_two_network_namespaces(tmp_path):
    with ExitStack() as stack:
        try:
            mpirun = stack.enter_context(two_machines())
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces cannot be made here")
        script = [sys.executable, Path(__file__).with_name("scenarios.py"), "same_bytes"]
        environment = os.environ | {"PYTHONPATH": str(TESTS)}
        subprocess.run([*mpirun, *script], cwd=tmp_path, env=environment, check=True, timeout=120)
    for rank in range(2):
        report = json.loads((tmp_path / f"report{rank}.json").read_text())
        assert report == [accumulated(2)] * 6
