"""Holds an imported node against ONNX Runtime, and against the specification.

ONNX Runtime's answer is the right one, unless the draw gives a reason why it departs from the
specification, or it has no answer. Then the specification's is: that of the draw's own formula, or
else of onnx.reference.
"""

import contextlib
import warnings

import numpy as np
import onnxruntime
from onnx.reference import ReferenceEvaluator

import oarlock as paddle
from oarlock import inference, static
from operators.interchange.onnx.differential.drawing import brief
from support import executor

TOLERANCES = {"float32": (3e-5, 3e-6), "float64": (1e-9, 1e-11)}
REFUSALS = (ValueError, IndexError, TypeError)

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.log_severity_level = 4
OPTIONS.intra_op_num_threads = 1
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


def in_oarlock(path, feed):
    with static.scope_guard(static.Scope()):
        program, _, fetches = static.load_inference_model(path)
        return executor(1).run(program, feed, fetches)


def in_predictor(path, feed):
    """It makes constants of the weights, and folds what it can."""
    config = inference.Config(path)
    config.set_cpu_math_library_num_threads(1)
    return inference.create_predictor(config).run(list(feed.values()))


def in_onnxruntime(model, feed):
    with contextlib.suppress(Exception):
        return onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS).run(None, feed)


def in_specification(draw, model):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if draw.formula:
            return [np.asarray(y) for y in draw.formula()]
        with contextlib.suppress(Exception):
            if draw.has_reference:
                return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, draw.feed)]


def difference(draw, ours, theirs):
    """How two lists of outputs differ, or None."""
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {i} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        relative, absolute = draw.tolerance or TOLERANCES.get(a.dtype.name, (0, 0))
        same = np.asarray(a == b)
        if a.dtype.kind == "f" or absolute >= 1:
            with np.errstate(all="ignore"):
                same = np.asarray(np.isclose(a, b, relative, absolute, equal_nan=True))
        if not same.all():
            at = [x[~same] for x in draw.arrays.values() if x.shape == a.shape]
            inputs = f", for {' and '.join(map(brief, at))}" if at else ""
            return f"output {i} has {brief(a[~same])}, not {brief(b[~same])}{inputs}"
    return None


def require_same(draw, ours, theirs, whose):
    found = difference(draw, ours, theirs)
    assert found is None, f"against {whose}, {found}"


def judge(draw, folder):
    """Returns what the result was held against, or raises. A third of the draws also go through the
    predictor, and another third are exported and imported again."""
    model, path = draw.model(), folder / "drawn.onnx"
    path.write_bytes(model.SerializeToString())
    if draw.is_invalid:
        with contextlib.suppress(*REFUSALS):
            raise AssertionError(f"no error, but {brief(in_oarlock(path, draw.feed)[0])}")
        return "refused"

    if draw.property:
        draw.property(*in_oarlock(path, draw.feed))
        return "property"

    theirs = None if draw.departure else in_onnxruntime(model, draw.feed)
    verdict = "runtime"
    if theirs is None:
        theirs, verdict = in_specification(draw, model), "specification"
    if theirs is None:
        with contextlib.suppress(*REFUSALS):
            in_oarlock(path, draw.feed)
        return "unjudged"
    ours = in_oarlock(path, draw.feed)
    require_same(draw, ours, theirs, f"the {verdict}")
    if draw.number % 3 == 1:
        require_same(draw, in_predictor(path, draw.feed), ours, "the executor")
    if draw.number % 3 == 0 and draw.is_exported:
        paddle.onnx.export(path, folder / "again.onnx")
        require_same(draw, in_oarlock(folder / "again.onnx", draw.feed), ours, "its own export")
    return verdict
