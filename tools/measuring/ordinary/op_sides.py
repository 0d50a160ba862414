"""Turns a case of `tools/measure ops` into a step of either framework.

A step computes the case and its gradients, from arrays to new arrays, and returns those.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from measuring.ordinary.op_cases import CASES
from measuring.ordinary.op_operands import Array, operands_of

Step: TypeAlias = Callable[[], Sequence[Any]]


def _slopes(shape: Sequence[int], dtype: str) -> Array:
    """The gradient of the result."""
    count = int(np.prod(shape))
    return np.cos(np.arange(count, dtype=dtype)).reshape(shape)


def oarlock_step(index: int) -> Step:
    import oarlock
    from oarlock import static

    case, program = CASES[index], static.Program()
    operands = operands_of(case.oarlock, case.size)
    feed = {name: array for name, (array, _) in operands.items()}
    executor = static.Executor()
    with static.program_guard(program):
        inputs = {name: static.data(name, x.shape, x.dtype) for name, x in feed.items()}
        trained = [inputs[name] for name, (_, takes) in operands.items() if takes]
        for x in trained:
            x.stop_gradient = False
        fetches = [eval(case.oarlock, {"p": oarlock, "F": oarlock.nn.functional, **inputs})]
        (first,) = executor.run(program, feed, fetches)
        if trained and first.dtype.kind == "f":
            feed["slopes"] = _slopes(first.shape, first.dtype.name)
            slopes = static.data("slopes", first.shape, first.dtype)
            fetches += filter(lambda g: g is not None, static.gradients(fetches, trained, [slopes]))
    return lambda: executor.run(program, feed, fetches)


def torch_step(index: int) -> Step:
    import torch

    case = CASES[index]
    operands = operands_of(case.oarlock, case.size)
    inputs = {name: torch.tensor(x, requires_grad=takes) for name, (x, takes) in operands.items()}
    function = eval(f"lambda: {case.torch}", {"p": torch, "F": torch.nn.functional, **inputs})
    first = function()
    trained = [x for x in inputs.values() if x.requires_grad and first.requires_grad]
    slopes = torch.from_numpy(
        _slopes(first.shape, first.detach().numpy().dtype.name if trained else "float32")
    )
    given = {x.untyped_storage().data_ptr() for x in (*inputs.values(), slopes)}

    def as_new_array(x: Any) -> Any:
        is_view = x.untyped_storage().data_ptr() in given or 0 in x.stride()
        return x.detach().clone(memory_format=torch.contiguous_format) if is_view else x.detach()

    def step() -> list[Any]:
        y = function()
        gradients = torch.autograd.grad(y, trained, slopes, allow_unused=True) if trained else ()
        return [as_new_array(x) for x in (y, *gradients) if x is not None]

    try:
        step()
    except RuntimeError:  # PyTorch has no gradient for the op.
        trained = []
    return step
