"""The importer against our own list of functions, and ops that Paddle cannot save on a CPU."""

import json
import re

import numpy as np
import pytest

import oarlock as paddle
from measuring.common.environment import ROOT
from operators.interchange.paddle.reference import load_in_executor, paddle_environment
from support import assert_close, noise

PAGE = (ROOT / "docs/paddle_models.md").read_text()
# The functions of these names write "full", "full_like" or nothing.
NEVER_SAVED = {"ones", "ones_like", "seed", "zeros", "zeros_like"}


def ops_of_paddle():
    """Paddle's wheel has a header that declares each op of its JSON."""
    path = "lib/*/site-packages/paddle/include/paddle/fluid/pir/dialect/operator/ir/pd_op.h"
    header = next(paddle_environment(3).glob(path))
    return {name.rstrip("_") for name in re.findall(r'return "pd_op\.(\w+)"', header.read_text())}


def node(op, inputs=(), output=None, shape=(), **attrs):
    """An op of Paddle's JSON. Values are numbers, and hold float32."""
    kind = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape), "NCHW", [], 0]}
    return {
        "#": f"1.{op}",
        "I": [{"%": number} for number in inputs],
        "O": [{"%": output, "TT": kind}] if output else [],
        "A": [{"N": name, "AT": {"D": value}} for name, value in attrs.items()],
    }


def write_program(folder, nodes, result):
    block = {"args": [], "ops": [*nodes, node("fetch", [result], col=0, name="result")]}
    program = {"base_code": {"magic": "pir"}, "program": {"regions": [{"blocks": [block]}]}}
    (folder / "model.json").write_text(json.dumps(program))
    return folder / "model.json"


def refused(ops, folder):
    """Loads a program that has these ops, and returns those that the error lists."""
    with pytest.raises(NotImplementedError, match="ops that Oarlock lacks") as error:
        load_in_executor(write_program(folder, map(node, ops), 1))
    return set(re.findall(r"\w+", str(error.value).partition("lacks:")[2].splitlines()[0]))


def test_the_docs_name_each_op_of_our_functions_that_the_importer_lacks(tmp_path):
    modules = (paddle, paddle.linalg, paddle.nn.functional)
    ours = {name for module in modules for name in dir(module) if callable(getattr(module, name))}
    # Paddle's op for a function has the function's name, with few exceptions.
    ops = (ours & ops_of_paddle()) - NEVER_SAVED
    assert len(ops) > 200
    table = PAGE.partition("### Missing")[2].partition("\n#")[0]
    listed = {
        op for row in re.findall(r"^\|(.*?)\|", table, re.M) for op in re.findall(r"`(\w+)`", row)
    }
    assert refused(ops | listed, tmp_path) == listed


def rms_norm(x, scale):
    return x / np.sqrt(np.mean(x * x, (1, 2), keepdims=True) + 0.1) * scale


def depthwise(x, weights, bias):
    """For a kernel of the image's size."""
    return np.sum(x * weights[:, 0], (2, 3), keepdims=True) + bias[:, None, None]


@pytest.mark.parametrize(
    ("op", "attrs", "shapes", "formula"),
    [
        ("rms_norm", dict(normalized_shape=[3, 4], epsilon=0.1), [(2, 3, 4), (3, 4)], rms_norm),
        ("depthwise_conv2d_bias", dict(groups=3), [(2, 3, 4, 5), (3, 1, 4, 5), (3,)], depthwise),
    ],
)
def test_an_op_that_paddle_has_only_for_cuda(op, attrs, shapes, formula, tmp_path):
    inputs = [node("data", [], i, shape, name=f"x{i}") for i, shape in enumerate(shapes, 1)]
    result = len(shapes) + 1
    path = write_program(tmp_path, [*inputs, node(op, range(1, result), result, **attrs)], result)
    arrays = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert_close(load_in_executor(path)(arrays)[0], formula(*arrays))
