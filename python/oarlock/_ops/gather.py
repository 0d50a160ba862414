"""Reading and writing by indices and masks. Each function that writes returns a changed copy.

An index may count from the end. One that is out of range makes the run raise IndexError.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph.build import (
    ShapeLike,
    as_list,
    as_type_of,
    axis_of,
    call,
    convert,
    size_of,
    variable,
)
from oarlock._graph.errors import fail, one_of
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import zeros
from oarlock._ops.indexing import setitem

__all__ = [
    "gather",
    "gather_nd",
    "index_add",
    "index_fill",
    "index_put",
    "index_sample",
    "index_select",
    "masked_fill",
    "masked_scatter",
    "masked_select",
    "multiplex",
    "put_along_axis",
    "scatter",
    "scatter_nd",
    "scatter_nd_add",
    "select_scatter",
    "shard_index",
    "slice_scatter",
    "take",
    "take_along_axis",
]

_REDUCTIONS = {
    "assign": "assign",
    "add": "add",
    "mean": "mean",
    "mul": "multiply",
    "multiply": "multiply",
    "amax": "maximum",
    "amin": "minimum",
}


def _integers(function: str, index: Variable) -> Variable:
    if "int" not in variable(function, index).dtype:
        fail(TypeError, f"{function}: the index must hold integers, but it is {index}")
    return index


def _positions(function: str, index: Variable) -> Variable:
    """Reads an index that is a number, a vector or a matrix of one column."""
    if _integers(function, index).ndim == 2 and index.shape[1] in (1, -1):
        return call("squeeze", index, axes=[1])
    if index.ndim > 1:
        fail(ValueError, f"{function}: the index must be a number or a vector, not {index}")
    return index


def _coordinates(function: str, index: Variable) -> list[Variable]:
    if _integers(function, index).ndim == 0 or index.shape[-1] < 1:
        fail(ValueError, f"{function}: the last size of the index {index} must be known, and not 0")
    return [index[..., axis] for axis in range(index.shape[-1])]


def _axis(function: str, x: Variable, axis: int) -> int:
    return axis_of(function, axis, variable(function, x).ndim)


def _mask(function: str, mask: Variable) -> Variable:
    if variable(function, mask).dtype != "bool":
        fail(TypeError, f"{function}: the mask must be bool, but it is {mask}")
    return mask


def gather(
    x: Variable, index: Variable, axis: int | None = None, name: str | None = None
) -> Variable:
    axis = _axis("gather", x, 0 if axis is None else axis)
    return call("index", x, _positions("gather", index), axis=axis)


def index_select(x: Variable, index: Variable, axis: int = 0, name: str | None = None) -> Variable:
    return call("index", x, _positions("index_select", index), axis=_axis("index_select", x, axis))


def gather_nd(x: Variable, index: Variable, name: str | None = None) -> Variable:
    """The last axis of `index` holds coordinates along the first axes of `x`."""
    return call("index", x, *_coordinates("gather_nd", index))


def take_along_axis(
    arr: Variable, indices: Variable, axis: int, broadcast: bool = True
) -> Variable:
    return call("take_along_axis", arr, indices, axis=axis, broadcast=bool(broadcast))


def index_sample(x: Variable, index: Variable) -> Variable:
    """From each row of a matrix, the elements that the same row of `index` names."""
    if variable("index_sample", x).ndim != 2:
        fail(ValueError, f"index_sample: it takes a matrix, not {x}")
    return take_along_axis(x, index, 1)


def masked_select(x: Variable, mask: Variable, name: str | None = None) -> Variable:
    """The two broadcast. The result's size depends on data, so each new count needs a new plan."""
    x = call("broadcast_with", x, call("shape", _mask("masked_select", mask)))
    return call("index", x, call("expand_as", mask, x))


def masked_fill(x: Variable, mask: Variable, value: Operand, name: str | None = None) -> Variable:
    fill = as_type_of(variable("masked_fill", x), value)
    return call("where", variable("masked_fill", mask).astype("bool"), fill, x)


def put_along_axis(
    arr: Variable,
    indices: Variable,
    values: Operand,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Variable:
    if reduce not in _REDUCTIONS:
        fail(
            ValueError, f"put_along_axis: reduce must be one of {list(_REDUCTIONS)}, not {reduce!r}"
        )
    values = as_type_of(variable("put_along_axis", arr), values)
    if not broadcast and values.ndim == variable("put_along_axis", indices).ndim:
        values = values[tuple(slice(size_of(indices, a)) for a in range(values.ndim))]
    return call(
        "put_along_axis",
        arr,
        values,
        indices,
        axis=axis,
        reduce=_REDUCTIONS[reduce],
        include_self=bool(include_self),
        broadcast=bool(broadcast),
    )


def scatter(
    x: Variable, index: Variable, updates: Variable, overwrite: bool = True, name: str | None = None
) -> Variable:
    """Replaces rows.

    Of several updates to one row the last wins, or without `overwrite` their sum.
    """
    reduce = "assign" if overwrite else "add"
    return call(
        "index_put",
        x,
        updates,
        _positions("scatter", index),
        reduce=reduce,
        include_self=bool(overwrite),
    )


def scatter_nd_add(
    x: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    return call("index_put", x, updates, *_coordinates("scatter_nd_add", index), reduce="add")


def scatter_nd(
    index: Variable, updates: Variable, shape: ShapeLike, name: str | None = None
) -> Variable:
    return scatter_nd_add(zeros(shape, variable("scatter_nd", updates).dtype), index, updates)


def index_add(
    x: Variable,
    index: Variable,
    axis: int,
    value: Variable,
    alpha: float = 1,
    name: str | None = None,
) -> Variable:
    terms = value if alpha == 1 else value * alpha
    axis = _axis("index_add", x, axis)
    return call("index_put", x, terms, _positions("index_add", index), axis=axis, reduce="add")


def index_fill(
    x: Variable, index: Variable, axis: int, value: Operand, name: str | None = None
) -> Variable:
    axis = _axis("index_fill", x, axis)
    return call("index_put", x, as_type_of(x, value), _positions("index_fill", index), axis=axis)


def index_put(
    x: Variable,
    indices: Sequence[Variable],
    value: Operand,
    accumulate: bool = False,
    name: str | None = None,
) -> Variable:
    value = as_type_of(variable("index_put", x), value)
    return call("index_put", x, value, *as_list(indices), reduce="add" if accumulate else "assign")


def take(x: Variable, index: Variable, mode: str = "raise", name: str | None = None) -> Variable:
    """Indexes the flattened `x`. An index out of range raises, or may "wrap" or "clip"."""
    flat, index = variable("take", x).flatten(), convert(_integers("take", index), "int64")
    if one_of("take", "mode", mode, "raise", "wrap", "clip") == "wrap":
        index = index % size_of(flat, 0)
    elif mode == "clip":
        index = index.minimum(size_of(flat, 0) - 1).maximum(0)
    return call("index", flat, index)


def masked_scatter(
    x: Variable, mask: Variable, value: Variable, name: str | None = None
) -> Variable:
    """Puts the elements of `value`, in order, where the mask is true. There must be enough."""
    mask = call("expand_as", _mask("masked_scatter", mask), variable("masked_scatter", x))
    # Position 0 is for the elements that stay, so that it exists even if `value` is empty.
    source = call("concat", as_type_of(x, 0).flatten(), variable("masked_scatter", value).flatten())
    places = call("reshape", mask.cumsum(), call("shape", x))
    return call("where", mask, call("index", source, places), x)


def multiplex(inputs: Sequence[Variable], index: Variable, name: str | None = None) -> Variable:
    """Row i of the result is row i of `inputs[index[i]]`."""
    chosen = convert(_positions("multiplex", index), "int64")
    rows = call("iota", call("shape", chosen))
    return call("index", call("stack", *as_list(inputs)), chosen, rows)


def select_scatter(
    x: Variable, values: Variable, axis: int, index: int, name: str | None = None
) -> Variable:
    return setitem(x, (*[slice(None)] * _axis("select_scatter", x, axis), index), values)


def slice_scatter(
    x: Variable,
    value: Variable,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    strides: Sequence[int],
    name: str | None = None,
) -> Variable:
    if not len(axes) == len(starts) == len(ends) == len(strides):
        fail(ValueError, "slice_scatter: axes, starts, ends and strides must have the same length")
    key = [slice(None)] * variable("slice_scatter", x).ndim
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        key[_axis("slice_scatter", x, axis)] = slice(*bounds)
    return setitem(x, tuple(key), value)


def shard_index(
    input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Variable:
    """Each index's position within this shard, or `ignore_value` if another shard has it."""
    if not 0 <= shard_id < nshards:
        fail(ValueError, f"shard_index: shard_id must be in [0, {nshards}), not {shard_id}")
    size = -(-index_num // nshards)
    is_here = _integers("shard_index", input) // size == shard_id
    return call("where", is_here, input % size, as_type_of(input, ignore_value))
