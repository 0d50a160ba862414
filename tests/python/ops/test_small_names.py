"""Switches, predicates and conversions that no larger test uses."""

import math

import numpy as np
import pytest

import oarlock as paddle
from oarlock import fft, io, signal


def test_the_switches_of_gradients_nest():
    seen = [paddle.is_grad_enabled()]
    with paddle.set_grad_enabled(False):
        seen.append(paddle.is_grad_enabled())
        with paddle.enable_grad():
            seen.append(paddle.is_grad_enabled())
        seen.append(paddle.is_grad_enabled())
    assert [*seen, paddle.is_grad_enabled()] == [True, False, True, False, True]


def test_a_program_is_not_in_dynamic_mode():
    assert not paddle.in_dynamic_mode()


def test_from_numpy_shares_memory(values):
    array = np.zeros(2, "float32")
    x = paddle.from_numpy(array)
    array[1] = 3
    assert (paddle.is_tensor(x), paddle.is_tensor(array), (x + 1).tolist()) == (True, False, [1, 4])


def test_the_logarithms_of_log_normal_are_normal(values):
    logarithms = np.log(paddle.log_normal(0.5, 2.0, [10000]).numpy())
    np.testing.assert_allclose([logarithms.mean(), logarithms.std()], [0.5, 2], atol=0.1)


def test_the_slowest_divisors_and_zeros(values):
    x = np.array([7540113804746346429, 0, 0, -12, 2**62])  # The first is a Fibonacci number.
    y = np.array([4660046610375530309, 0, -5, 18, 2**40 * 3])
    assert paddle.gcd(x, y).tolist() == list(map(math.gcd, x, y))
    assert paddle.lcm(x[1:4], y[1:4]).tolist() == [0, 0, 36]


@pytest.mark.parametrize("axes", [0, [-1, 1]])
def test_shifts_along_some_axes(values, axes):
    x = np.arange(60).reshape(3, 4, 5)
    np.testing.assert_array_equal(fft.fftshift(x, axes), np.fft.fftshift(x, axes))
    np.testing.assert_array_equal(fft.ifftshift(x, axes), np.fft.ifftshift(x, axes))


def test_samplers():
    class Backwards(io.Sampler):
        def __iter__(self):
            return reversed(range(len(self.data_source)))

    assert list(io.SequenceSampler("abc")) == [0, 1, 2]
    assert list(io.BatchSampler(sampler=Backwards("abc"), batch_size=2)) == [[2, 1], [0]]


def test_the_image_backend():
    assert paddle.vision.get_image_backend() == "pil"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: paddle.histogramdd(x, [2, 2]), "bins needs 4 items"),
        (lambda x: paddle.diagonal_scatter(x, x[0]), r"the diagonal is \[3\]"),
        (lambda x: paddle.reduce_as(x, x[0, :2]), "cannot be broadcast"),
        (lambda x: paddle.combinations(x), "a vector of known size"),
        (lambda x: paddle.as_strided(x, [2], [1], 3), "a whole element's offset"),
        (lambda x: signal.frame(x, 2, 1, 1), "axis must be 0 or -1"),
        (lambda x: fft.fftfreq(4, 0), "cannot be 0"),
    ],
)
def test_bad_arguments(function, message):
    with pytest.raises(ValueError, match=message):
        function(paddle.static.data("x", [3, 4]))
