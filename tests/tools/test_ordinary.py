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
argwhere as_tensor atleast_1d atleast_2d atleast_3d bartlett_window bitwise_invert blackman_window
broadcast_shape broadcast_shapes cat clamp column_stack concatenate conj crop diagflat
disable_static div dsplit dstack enable_grad eq flops from_numpy gammaln ge ger get_cudnn_version
grad greater gt hamming_window hann_window histogram_bin_edges hsplit hstack in_dynamic_mode
is_compiled_with_cinn is_compiled_with_custom_device is_compiled_with_distribute
is_compiled_with_ipu is_compiled_with_rocm is_compiled_with_xpu is_complex is_empty
is_floating_point is_grad_enabled is_integer is_tensor isreal kaiser_window le less log_normal
logsigmoid logspace lt manual_seed matrix_transpose msort mul narrow ne negative no_grad permute
positive rand_like randint_like randn_like rank ravel reduce_as reverse row_stack save
set_printoptions sgn sub summary swapdims take_along_dim tensor_split tolist tril_indices
triu_indices true_divide view view_as vsplit vstack zeropad2d
"""
# PyTorch has no function to hold these against.
WITHOUT_PEER = """
adaptive_log_softmax_with_loss dice_loss gather_tree hsigmoid_loss margin_cross_entropy npair_loss
shard_index sigmoid_focal_loss temporal_shift
"""


def test_every_public_function_has_a_case():
    timed = set(re.findall(r"\.(\w+)\(", " ".join(case.oarlock for case in CASES)))
    for module in (oarlock, oarlock.nn.functional):
        public = {name for name, _ in inspect.getmembers(module, inspect.isfunction)}
        public = {name for name in public if name == name.strip("_")}  # Less the in-place forms.
        assert public - timed - set((UNTIMED + WITHOUT_PEER).split()) == set()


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
