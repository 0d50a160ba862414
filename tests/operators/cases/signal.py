"""The Fourier transform."""

import numpy as np

from operators.harness import Case, op


def of_parts(transform):
    def apply(x):
        wide = x.astype("float64")
        y = transform(wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1])
        return np.stack([y.real, y.imag], -1).astype(x.dtype)

    return apply


REAL = [[(2, 8, 1)], [(1, 1)], [(2, 1, 5, 1)], [(0, 4, 1)]]
COMPLEX = [[(2, 4, 2)], [(3, 2)], [(2, 4, 1)]]

CASES = [
    Case("dft", op("dft"), of_parts(np.fft.fft), COMPLEX, edges=False),
    Case(
        "dft", op("dft", inverse=True), of_parts(np.fft.ifft), COMPLEX, edges=False, label="inverse"
    ),
    Case(
        "dft", op("dft", onesided=True), of_parts(np.fft.rfft), REAL, edges=False, label="onesided"
    ),
]
