"""The cases of `tools/measure ops` and `tools/measure models`."""

import argparse
import inspect
import re
from pathlib import Path

import pytest

import oarlock
from measuring.common.environment import installed_version
from measuring.ordinary import turns
from measuring.ordinary.models import NAMES
from measuring.ordinary.op_cases import CASES, RANDOM

PEERS_PYTHON = Path(__file__).resolve().parents[2] / ".venv-peers/bin/python"

# These compute nothing, only fill an array, or are another name for a function that has a case.
UNTIMED = """
arange assign broadcast_tensors chunk clone create_parameter empty empty_like enable_static expand
expand_as eye flatten floor_mod full full_like get_default_dtype get_device get_flags increment
is_compiled_with_cuda linspace load mod normal numel ones ones_like seed set_default_dtype
set_device set_flags shape slice squeeze standard_normal swish to_tensor unflatten uniform
unsqueeze unstack upsample zeros zeros_like
"""


def test_every_public_function_has_a_case():
    timed = set(re.findall(r"\.(\w+)\(", " ".join(case.oarlock for case in CASES)))
    for module in (oarlock, oarlock.nn.functional):
        public = {name for name, _ in inspect.getmembers(module, inspect.isfunction)}
        assert {name for name in public if name[0] != "_"} - timed - set(UNTIMED.split()) == set()


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("op_sides", {i: c.name for i, c in enumerate(CASES) if c.size == "small"}),
        ("model_sides", dict(enumerate(NAMES))),
    ],
    ids=["ops", "models"],
)
def test_the_sides_agree(module, names):
    if not PEERS_PYTHON.exists() or not installed_version(PEERS_PYTHON, "torch"):
        pytest.skip("run tools/setup_peers first")
    args = argparse.Namespace(rounds=1, seconds=0, peers_python=PEERS_PYTHON)
    outcomes = turns.compare(f"measuring.ordinary.{module}", names, args)
    assert outcomes.keys() == names.keys()
    differing = [key for key, outcome in outcomes.items() if not outcome.agrees]
    assert [names[k] for k in differing if module != "op_sides" or CASES[k].family != RANDOM] == []
