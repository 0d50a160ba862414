"""The programs of `tools/measure transforms` give what they do in JAX."""

import pytest

from measuring import cli
from measuring.common.environment import ROOT, installed_version
from measuring.science.transformed import PROGRAMS

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"


def test_the_transforms_agree_with_jax(capsys):
    if not (PEERS_PYTHON.exists() and installed_version(str(PEERS_PYTHON), "jax")):
        pytest.skip("JAX is not in .venv-peers: run tools/setup_peers")
    cli.main(["transforms", "--seconds=0.001", "--rounds=1"])  # It exits if a result differs.
    printed = capsys.readouterr().out
    assert all(f"| {name} " in printed for name in PROGRAMS)
