"""Reading the arguments that the image functions share."""

from __future__ import annotations

from typing import Any

from oarlock._graph.build import as_list, integer, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn._arguments import Extent, Padding, per_axis


def image(function: str, x: Variable, axes: int) -> Variable:
    if variable(function, x).ndim != axes + 2:
        fail(ValueError, f"{function}: it takes a rank of {axes + 2}, but the input is {x}")
    return x


def window_axes(
    function: str, name: str, value: Extent, axes: int, width_for_1d: int = 1
) -> list[int]:
    """Returns an argument for each axis. A 1-D op runs as a 2-D op with `width_for_1d`."""
    return [*per_axis(function, name, value, axes), width_for_1d][: max(axes, 2)]


def each_size(function: str, given: Any) -> list[Any]:
    """The items of a list, or the elements of a variable that is a vector."""
    if not isinstance(given, Variable) or given.ndim == 0:
        return as_list(given)
    if given.ndim > 1 or given.shape[0] < 0:
        fail(ValueError, f"{function}: sizes must be a vector of a known length, not {given}")
    return [given[i] for i in range(given.shape[0])]


def padding_attrs(function: str, padding: Padding, axes: int, last: bool) -> dict[str, Any]:
    """From "SAME", "VALID", one number, one for each axis, a flat pair for each axis, or a list of
    pairs that includes the batch and the channels."""
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            fail(ValueError, f"{function}: padding must be 'SAME' or 'VALID', not {padding!r}")
        return {"same": padding.upper() == "SAME", "padding": [0, 0] * max(axes, 2)}
    items = as_list(padding)
    if len(items) == axes + 2 and all(len(as_list(item)) == 2 for item in items):
        if any(items.pop(-1 if last else 1)) or any(items.pop(0)):
            fail(ValueError, f"{function}: the batch and the channels cannot be padded")
        items = [amount for pair in items for amount in pair]
    elif len(items) in (1, axes):
        items = [amount for amount in items * (axes // len(items)) for _ in range(2)]
    if len(items) != 2 * axes:
        fail(ValueError, f"{function}: the padding {padding} does not suit {axes} spatial axes")
    amounts = [integer(function, amount) for amount in items]
    return {"same": False, "padding": amounts + [0, 0] * (2 - axes)}
