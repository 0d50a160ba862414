"""Runs the ONNX project's own node tests. As a script, it prints the count that the docs give."""

import copy
import functools
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

from oarlock import static

OUTCOMES = ("passed", "widened", "rounded", "random", "differs")
# We compute these in float32. The expected values were rounded at every step.
NARROW = {"float16": 4e-3, "bfloat16": 3e-2}
# The first spell out Log(ReduceSum(...)) of a sum that rounds to 1, and expect the digits that it
# lost. The inverse DFTs expect NumPy's rounding noise where the result is 0.
ROUNDED = re.compile("logsoftmax_small_log_probability.*expanded|dft_inverse")
# Its last windows count a tap past the padding, which ONNX Runtime does not count either.
OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def data_sets(case):
    """Older releases of the package have files, and newer ones make the arrays."""
    if case.data_sets is not None:
        return case.data_sets
    return [
        [
            [onnx.load_tensor(file) for file in sorted(folder.glob(f"{side}_*.pb"))]
            for side in ("input", "output")
        ]
        for folder in Path(case.model_dir).glob("test_data_set_*")
    ]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def widened(array):
    return array.astype("float32") if array.dtype.name in NARROW else array


def as_written(model, inputs):
    pass


def with_constants(model, inputs):
    """The cases feed axes, sizes and weights. Exporters put them in the file."""
    for port, value in list(zip(model.graph.input, inputs, strict=True))[1:]:
        if port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(as_array(value), port.name))


def with_unknown_sizes(model, inputs):
    with_constants(model, inputs)
    for port in model.graph.input[:1]:
        for size in port.type.tensor_type.shape.dim:
            size.dim_param = "unknown"


def run_case(case, change, folder, executor):
    """Returns one of OUTCOMES, or the refusal. Anything else is an exception."""
    model = copy.deepcopy(case.model or onnx.load(Path(case.model_dir, "model.onnx")))
    ((inputs, outputs),) = data_sets(case)
    change(model, inputs)
    path = Path(folder, "case.onnx")
    path.write_bytes(model.SerializeToString())
    with static.scope_guard(static.Scope()):
        try:
            program, feeds, fetches = static.load_inference_model(path, executor)
        except NotImplementedError as refusal:
            return str(refusal).partition('.onnx": ')[2].partition("\n")[0]
        inputs, outputs = ([as_array(each) for each in some] for some in (inputs, outputs))
        results = executor.run(
            program, dict(zip(feeds, map(widened, inputs), strict=False)), fetches
        )

    narrow = max(NARROW.get(each.dtype.name, 0) for each in inputs + outputs)
    outcome = "passed"
    for result, expected in zip(results, map(widened, outputs), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if any(node.op_type.startswith(("Random", "Bernoulli")) for node in model.graph.node):
            assert np.isin(result, expected).all()  # Each is a Bernoulli, perhaps written out.
            outcome = "random"
        elif case.name.startswith("test_training_dropout") and inputs[1] > 0:
            kept = np.ones_like(result) if result.dtype == bool else inputs[0] / (1 - inputs[1])
            np.testing.assert_allclose(result, np.where(results[0] == 0, 0, kept), case.rtol)
            outcome = "random"
        elif case.name == OVERHANG:
            inner = np.s_[..., :-1, :-1, :-1]
            np.testing.assert_allclose(result[inner], expected[inner], case.rtol, case.atol)
            outcome = "differs"
        elif narrow:
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(result, expected, narrow, narrow * max(scale, 1e-3))
            outcome = "widened"
        elif expected.dtype.kind != "f":
            np.testing.assert_array_equal(result, expected)
        elif ROUNDED.search(case.name) and not np.allclose(result, expected, case.rtol, case.atol):
            np.testing.assert_allclose(result, expected, case.rtol, 2 * np.finfo(result.dtype).eps)
            outcome = "rounded"
        else:
            np.testing.assert_allclose(result, expected, case.rtol, case.atol)
    return outcome


def run_all(change=as_written):
    """The outcome of each case, by name."""
    outcomes, executor = {}, static.Executor(num_threads=1)
    with tempfile.TemporaryDirectory() as folder:
        for case in cases():
            try:
                outcomes[case.name] = run_case(case, change, folder, executor)
            except Exception as error:
                outcomes[case.name] = f"FAILED: {type(error).__name__}: {error}"
    return outcomes


if __name__ == "__main__":
    print(f"onnx {onnx.__version__}: {len(cases()):,} cases")
    outcomes = run_all(globals()[sys.argv[1]] if sys.argv[1:] else as_written)
    kinds = Counter(re.sub(r"node (\d+|'[^']*'), ", "", each) for each in outcomes.values())
    for kind, count in kinds.most_common():
        if not kind.startswith("FAILED"):
            print(f"{count:6,} {kind}")
    for name, outcome in outcomes.items():
        if outcome.startswith("FAILED"):
            print(name, " ".join(outcome.split())[:300])
