"""The parts of `paddle.signal` that need no complex numbers: cutting into frames, and back."""

from __future__ import annotations

from oarlock import _missing
from oarlock._graph.build import call, size_of, sizes, variable
from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Variable
from oarlock._ops.rearrange import moveaxis, unfold
from oarlock._trace import dispatch as _dispatch

__all__ = ["frame", "overlap_add"]


def _check(function: str, x: Variable, least_rank: int, hop_length: int, axis: int) -> None:
    count(function, "hop_length", hop_length)
    if axis not in (0, -1):
        fail(ValueError, f"{function}: axis must be 0 or -1, not {axis}")
    if variable(function, x).ndim < least_rank:
        fail(ValueError, f"{function}: it needs a rank of at least {least_rank}, not {x}")


def frame(
    x: Variable, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Variable:
    """Gives [..., frame_length, frames] for axis -1, and [frames, frame_length, ...] for axis 0."""
    _check("frame", x, 1, hop_length, axis)
    frames = unfold(x, axis, frame_length, hop_length)
    return moveaxis(frames, -1, 1 if axis == 0 else -2)


def overlap_add(x: Variable, hop_length: int, axis: int = -1, name: str | None = None) -> Variable:
    """Adds up frames that start `hop_length` apart. They are laid out as `frame` gives them."""
    _check("overlap_add", x, 2, hop_length, axis)
    if axis == -1:
        return moveaxis(overlap_add(moveaxis(x, [-1, -2], [0, 1]), hop_length, 0), 0, -1)
    frames, length, *others = (size_of(x, each) for each in range(x.ndim))
    starts, within = (call("iota", sizes("overlap_add", [n], [x])) for n in (frames, length))
    places = (starts.unsqueeze(1) * hop_length + within).flatten()
    silence = x.new_zeros([(frames - 1) * hop_length + length, *others])
    return silence.index_add(places, 0, x.flatten(0, 1))


_dispatch.let_take_arrays(globals(), [__name__])
_missing.explain_missing(__name__)
