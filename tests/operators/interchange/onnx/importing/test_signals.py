"""Fourier transforms at the lengths of real signals."""

import numpy as np
import pytest

from oarlock import static
from operators.interchange.onnx.importing.graphs import parse, run, write


def transformed(folder, x, node, **weights):
    element = {"float32": "float", "float64": "double"}[x.dtype.name]
    model = parse(f"g ({element}[B, N, {x.shape[2]}] x) => (y) {{ y = {node} }}", 20, **weights)
    program, _, fetches = static.load_inference_model(write(folder, model))
    (y,) = run(fetches, program, x=x)
    return y[..., 0] + 1j * y[..., 1]


# One product, two and three factors, a prime, and a prime as a factor. As one product, the longest
# would need a matrix of 256 GiB.
@pytest.mark.parametrize("length", [128, 400, 2**17, 131, 6 * 1009])
@pytest.mark.parametrize(("dtype", "parts"), [("float32", 1), ("float64", 2)])
def test_long_transforms_keep_their_precision(length, dtype, parts, tmp_path):
    x = np.random.default_rng(0).standard_normal([2, length, parts]).astype(dtype)
    signal = x.astype("float64") @ np.array([1, 1j][:parts])
    node, expected = (
        ("DFT <onesided = 1> (x)", np.fft.rfft(signal.real))
        if parts == 1
        else ("DFT <inverse = 1> (x)", np.fft.ifft(signal))
    )
    error = np.linalg.norm(transformed(tmp_path, x, node) - expected) / np.linalg.norm(expected)
    assert error < 8 * np.finfo(dtype).eps


def test_the_real_bins_of_a_frame_have_no_imaginary_part(tmp_path):
    """Vocoders take the phase, which the least noise in that part would turn from pi to -pi."""
    x = np.random.default_rng(0).standard_normal([1, 300, 1]).astype("float32")
    window = np.hanning(20).astype("float32")
    y = transformed(tmp_path, x, "STFT(x, step, window)", step=5, window=window)
    assert y.shape == (1, 57, 11) and not y.imag[..., [0, 10]].any() and y.imag[..., 1:10].all()


def test_a_transform_past_the_limit_is_refused(tmp_path):
    with pytest.raises(ValueError, match="the length must be from 1 to 16777216"):
        transformed(tmp_path, np.ones([1, 4, 1], "float32"), "DFT(x, length)", length=2**40)
