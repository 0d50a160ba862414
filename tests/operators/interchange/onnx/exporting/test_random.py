"""Random ops export as their distributions, and the runtime draws the numbers."""

import numpy as np
import onnxruntime
import pytest

import oarlock as paddle
from oarlock import static
from oarlock.utils import call_op

COUNT = 20_000


def drawn(folder, x, outputs, feed):
    """The outputs of two runs."""
    static.save_inference_model(folder / "m", [x], outputs)
    paddle.onnx.export(folder / "m", folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    return [session.run(None, {x.name: feed}) for _ in range(2)]


def test_each_op_has_its_distribution_and_numbers_of_its_own(tmp_path):
    x = static.data("x", [-1])
    shape, weights = paddle.shape(x), paddle.to_tensor([1.0, 0.0, 3.0])
    moments = {
        paddle.uniform(shape, min=-1, max=3): (1, 4 / 12**0.5),
        paddle.uniform(shape, min=-1, max=3): (1, 4 / 12**0.5),
        paddle.normal(2.0, 0.5, shape): (2, 0.5),
        paddle.randn(shape, "float64"): (0, 1),
        paddle.randint(3, 6, shape): (4, (2 / 3) ** 0.5),
        paddle.bernoulli(x): (0.2, 0.4),
        paddle.multinomial(weights, COUNT, replacement=True): (1.5, 0.75**0.5),
    }
    first, second = drawn(tmp_path, x, list(moments), np.full(COUNT, 0.2, "float32"))
    for y, (variable, expected) in zip(first, moments.items(), strict=True):
        assert (y.shape, y.dtype) == ((COUNT,), variable.dtype)
        np.testing.assert_allclose([y.mean(), y.std()], expected, atol=0.06)
    np.testing.assert_allclose(np.corrcoef(first + second), np.eye(2 * len(first)), atol=0.06)


def test_each_step_of_a_loop_draws_anew(tmp_path):
    x = static.data("x", [5, 3])
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(rnn.step_input(x) + paddle.randn([3]))
    (y,), _ = drawn(tmp_path, x, [rnn()], np.zeros([5, 3], "float32"))
    assert len(np.unique(y)) == y.size


def test_a_given_key_is_refused(tmp_path):
    key = static.data("key", [], "int64")
    y = call_op("uniform", key, paddle.to_tensor([3]))
    with pytest.raises(NotImplementedError, match="uniform: ONNX cannot draw by a given key"):
        drawn(tmp_path, key, [y], np.array(7))
