"""`summary` and `flops`. Both read shapes from a trace, and run nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from oarlock import nn
from oarlock._graph.dtypes import in_numpy
from oarlock._graph.errors import fail
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.nest import leaves, map_nest
from oarlock._graph.variable import Variable
from oarlock._trace.array import as_tensor
from oarlock.distributed._ranks import print_once
from oarlock.jit._files import trace_for_inference
from oarlock.nn._conv import _ConvBase


class _Call(NamedTuple):
    """A call of a layer, with an InputSpec in place of each tensor."""

    layer: nn.Layer
    inputs: Any
    output: Any


def _spec_of(x: Any) -> Any:
    return InputSpec(x.shape, x.dtype) if isinstance(x, Variable) else x


def _calls(function: str, net: nn.Layer, arguments: Sequence[Any]) -> list[_Call]:
    """The calls of the network and of its sublayers, in the order in which they return."""
    if not isinstance(net, nn.Layer):
        fail(TypeError, f"{function}: it takes a Layer, not {net!r}")
    calls = []

    def note(layer: nn.Layer, inputs: Any, output: Any) -> None:
        calls.append(_Call(layer, *map_nest(_spec_of, (inputs, output))))

    hooks = [each.register_forward_post_hook(note) for each in net.sublayers(include_self=True)]
    try:
        trace_for_inference(net, arguments)
    finally:
        for hook in hooks:
            hook.remove()
    return calls


def _specs(function: str, size: Any, dtype: Any) -> Any:
    """A shape, a spec or a nest of those, as specs in which an open size is 1."""
    if isinstance(size, InputSpec):
        size, dtype = size.shape, dtype or size.dtype
    size = (size,) if isinstance(size, Integral) else size
    if not isinstance(size, list | tuple):
        fail(TypeError, f"{function}: input_size must be a shape or a list of them, not {size!r}")
    types = dtype if isinstance(dtype, list | tuple) else [dtype] * max(len(size), 1)
    if not all(isinstance(each, Integral | None) for each in size):
        if len(types) != len(size):
            fail(ValueError, f"{function}: there are {len(size)} inputs and {len(types)} dtypes")
        return [_specs(function, *pair) for pair in zip(size, types, strict=True)]
    shape = [1 if each in (None, -1) else each for each in size]
    if min(shape, default=1) < 1:
        fail(ValueError, f"{function}: sizes must be positive, None or -1, not {list(size)}")
    return InputSpec(shape, types[0] or "float32")


def _shapes(nest: Any) -> Any:
    return map_nest(lambda x: list(x.shape) if isinstance(x, InputSpec) else None, nest)


def _size(nest: Any) -> int:
    return sum(math.prod(x.shape) for x in leaves(nest) if isinstance(x, InputSpec | Variable))


def _megabytes(nest: Any) -> float:
    tensors = (x for x in leaves(nest) if isinstance(x, InputSpec | Variable))
    return sum(_size(x) * in_numpy(x.dtype).itemsize for x in tensors) / 2**20


def _table(rows: list[list[str]]) -> list[str]:
    """The first row has the titles. Numbers, from the fourth column on, align to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "   ".join(cell.rjust(widths[i]) if i > 2 else cell.ljust(widths[i]) for i, cell in cells)
        for cells in map(enumerate, rows)
    ]
    rule = "-" * len(lines[0])
    return [lines[0], rule, *lines[1:], rule]


def _row(call: _Call, *figures: int) -> list[str]:
    shapes = [str(_shapes(list(call.inputs))), str(_shapes(call.output))]
    return [call.layer.full_name(), *shapes, *(f"{figure:,}" for figure in figures)]


def summary(
    net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, int]:
    """Prints each layer's shapes and parameters. Returns "total_params" and "trainable_params".

    `input_size` is a shape or a spec, or a list with one for each input. `input` is an example of
    the one argument of `forward` instead.
    """
    if input is None and input_size is None:
        fail(ValueError, "summary: give input_size or input")
    specs = [input] if input is not None else _specs("summary", input_size, dtypes)
    calls = _calls("summary", net, specs if isinstance(specs, list) else [specs])
    rows, shown = [["Layer", "Input shapes", "Output shape", "Parameters"]], []
    # A recurrent layer has its cells' parameters as its own, and stands for them.
    owners = [x for x in net.sublayers(True) if 0 < len(x.parameters(False)) == len(x.parameters())]
    hidden = {id(each) for owner in owners for each in owner.sublayers() if each.parameters()}
    called = {id(call.layer) for call in calls} - hidden
    for call in (call for call in calls if id(call.layer) in called):
        is_leaf = not any(id(each) in called for each in call.layer.sublayers())
        if (own := call.layer.parameters(is_leaf)) or is_leaf:
            rows.append(_row(call, _size(own)))
            shown.append(call.output)
    weights = net.parameters()
    total = _size(weights)
    trainable = _size([x for x in weights if not x.stop_gradient])
    totals = [
        f"Total params: {total:,}",
        f"Trainable params: {trainable:,}",
        f"Non-trainable params: {total - trainable:,}",
        f"Megabytes: {_megabytes(calls[-1].inputs):.2f} of inputs, {_megabytes(shown):.2f} of "
        f"layers' outputs, {_megabytes(weights):.2f} of parameters",
    ]
    print_once("\n".join(_table(rows) + totals))
    return {"total_params": total, "trainable_params": trainable}


def _known_operations(layer: Any, x: Any, y: Any) -> int:
    """Paddle's count, in which a multiply-add is one operation and most layers have none."""
    if isinstance(layer, _ConvBase):
        is_transposed = "Transpose" in type(layer).__name__
        channels = (
            layer.weight.shape[0] // layer._groups if is_transposed else layer.weight.shape[1]
        )
        products: int = channels * math.prod(layer.weight.shape[2:])
        return _size(y) * (products + (layer.bias is not None))
    if isinstance(layer, nn.Linear):
        return _size(y) * int(layer.weight.shape[0])
    if isinstance(layer, nn.BatchNorm | nn.BatchNorm2D):
        return 2 * _size(x)
    if isinstance(layer, nn.LeakyReLU | nn.AvgPool1D | nn.AvgPool2D | nn.AvgPool3D):
        return _size(y)
    if isinstance(layer, nn.AdaptiveAvgPool1D | nn.AdaptiveAvgPool2D | nn.AdaptiveAvgPool3D):
        window: int = math.prod(a // b for a, b in zip(x.shape[2:], y.shape[2:], strict=True))
        return _size(y) * (window + 1)
    return 0


def _custom_operations(call: _Call, counter: Callable[..., object]) -> int:
    def zeros(x: Any) -> Any:
        if not isinstance(x, InputSpec):
            return x
        return as_tensor(np.broadcast_to(np.zeros((), in_numpy(x.dtype)), x.shape))

    call.layer.total_ops = 0
    try:
        counter(call.layer, *map_nest(zeros, (call.inputs, call.output)))
        return int(np.sum(call.layer.total_ops))
    finally:
        del call.layer.total_ops


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Callable[..., object]] | None = None,
    print_detail: bool = False,
) -> int:
    """Counts the operations of convolutions, Linear, batch norms, average pooling and LeakyReLU.

    `custom_ops` maps other types of layer to a `count(layer, inputs, output)`, which adds to
    `layer.total_ops`. Functions that `forward` calls directly are not counted.
    """
    rows, total = [["Layer", "Input shapes", "Output shape", "Parameters", "Flops"]], 0
    for call in _calls("flops", net, [_specs("flops", input_size, None)]):
        if (counter := (custom_ops or {}).get(type(call.layer))) is not None:
            operations = _custom_operations(call, counter)
        elif not call.layer.sublayers():
            operations = _known_operations(call.layer, next(iter(call.inputs), None), call.output)
        else:
            continue
        rows.append(_row(call, _size(call.layer.parameters()), operations))
        total += operations
    totals = f"Total Flops: {total}     Total Params: {_size(net.parameters())}"
    print_once("\n".join([*(_table(rows) if print_detail else []), totals]))
    return total
