"""The parts of `paddle.fft` that need no complex numbers: frequencies, and their order."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock import _missing
from oarlock._graph import dtypes
from oarlock._graph.build import as_list, axis_of, convert, size_of, variable
from oarlock._graph.errors import count, fail, number
from oarlock._graph.variable import Variable
from oarlock._ops.creation import arange
from oarlock._ops.rearrange import roll
from oarlock._trace import dispatch as _dispatch

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _per_unit(
    function: str, cycles: Variable, n: int, d: float, dtype: DTypeLike | None
) -> Variable:
    if number(function, "d", d) == 0:
        fail(ValueError, f"{function}: the spacing d cannot be 0")
    return convert(convert(cycles, "float64") / (n * d), dtypes.resolve(dtype))


def fftfreq(
    n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    """The frequencies of a transform of `n` samples that are `d` apart, the negative ones last."""
    half = count("fftfreq", "n", n) // 2
    return _per_unit("fftfreq", ifftshift(arange(-half, n - half)), n, d, dtype)


def rfftfreq(
    n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None
) -> Variable:
    """As `fftfreq`, for a transform of real samples, which has no negative frequencies."""
    return _per_unit("rfftfreq", arange(count("rfftfreq", "n", n) // 2 + 1), n, d, dtype)


def _shifted(function: str, x: Variable, axes: int | Sequence[int] | None, sign: int) -> Variable:
    rank = variable(function, x).ndim
    chosen = [axis_of(function, a, rank) for a in as_list(range(rank) if axes is None else axes)]
    return roll(x, [sign * (size_of(x, axis) // 2) for axis in chosen], chosen)


def fftshift(
    x: Variable, axes: int | Sequence[int] | None = None, name: str | None = None
) -> Variable:
    """Moves the frequency 0 to the middle of these axes, by default of all."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(
    x: Variable, axes: int | Sequence[int] | None = None, name: str | None = None
) -> Variable:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


_dispatch.let_take_arrays(globals(), [__name__])
_missing.explain_missing(__name__)
