"""The in-place forms, such as `x.add_(y)`. Each computes `add(x, y)`, and makes `x` hold that.

- A temporary is bound to the result. Earlier ops keep the old value, so gradients are right.
- An input, a persistable, or a variable from outside the current block is overwritten by `assign`.
- A value gets new elements in its own memory.
- Outside a trace a parameter changes once, and not in each run of the program that is being built.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.build import as_type_of, call, convert, variable
from oarlock._graph.errors import fail, number, unsupported
from oarlock._graph.grad_mode import enable_grad, is_grad_enabled, no_grad
from oarlock._graph.mode import may_give_values, mode
from oarlock._graph.program import (
    Program,
    current_trace,
    default_startup_program,
    is_guarded,
    thread_guard,
)
from oarlock._graph.variable import Operand, Variable
from oarlock._ops import creation, random
from oarlock._ops.math import where
from oarlock._ops.methods import Methods
from oarlock._runtime.scope import global_scope
from oarlock._trace.array import TensorArray, map_tensors
from oarlock._trace.dispatch import taking_arrays
from oarlock._trace.step import evaluate
from oarlock._trace.values import choose_values


class _Changes(Enum):
    ELEMENTS = auto()
    SHAPE = auto()  # The elements keep their order.
    ANYTHING = auto()


def _fitted(name: str, x: Variable, result: Variable, changes: _Changes) -> Variable:
    """Checks that a form which changes only elements has kept the shape, and restores the type."""
    if changes is not _Changes.ELEMENTS:
        return result
    sizes = zip(x.shape, result.shape, strict=False)
    if x.ndim != result.ndim or any(a != b and min(a, b) >= 0 for a, b in sizes):
        fail(ValueError, f"{name}: the result has the shape {list(result.shape)}, unlike {x!r}")
    if dtypes.is_float(result.dtype) and not dtypes.is_float(x.dtype):
        fail(TypeError, f"{name}: the result is {result.dtype}, which {x!r} cannot hold")
    return convert(result, x.dtype)


def _overwrite(name: str, x: Variable, result: Variable) -> None:
    if (result.dtype, result.ndim) != (x.dtype, x.ndim) or any(
        a != b and min(a, b) >= 0 for a, b in zip(x.shape, result.shape, strict=True)
    ):
        fail(
            ValueError,
            f"{name}: {x!r} is a parameter, a buffer or a tensor from outside this function or "
            f"block, so its shape and type are fixed; use the result of {name[:-1]} instead",
        )
    creation.assign(result, x)
    if not (x.persistable or result.stop_gradient):
        x.stop_gradient = False


def _update_variable(name: str, x: Variable, result: Variable, changes: _Changes) -> None:
    keeps_type = changes is _Changes.ELEMENTS
    if keeps_type and dtypes.is_float(x.dtype) and not (is_grad_enabled() or x.stop_gradient):
        with enable_grad():  # The gradient passes as if nothing had happened.
            result = result - where(x.isfinite(), x.detach() - x, 0)
    is_outer = x._var.block != x._program._desc.current_block()
    if is_outer or (x.is_data and keeps_type):
        _overwrite(name, x, result)
    else:
        x._var = result._var


def _update_value(name: str, x: Any, result: TensorArray, changes: _Changes) -> None:
    array: Any = x._value if isinstance(x, Variable) else x
    if (array.dtype, array.shape) == (result.dtype, result.shape):
        array[...] = result
    elif isinstance(x, Variable):
        holder = Program()
        var = holder._desc.data(x.name, result.shape, dtypes.resolve(result.dtype))
        x._program, x._var, x._value = holder, var, result
    elif changes is _Changes.SHAPE and array.flags.c_contiguous:
        array.resize(result.shape, refcheck=False)  # The size is the same, so no memory moves.
    else:
        fail(
            TypeError,
            f"{name}: this value is a NumPy array, whose type and layout are fixed; use the result "
            f"of {name[:-1]} instead",
        )


def _update_parameter(x: Variable, update: Callable[[], None], operands: object) -> None:
    """Updates it once: now, or in the startup program if that has yet to give it a value.

    In a static program, an update that reads other variables is an op like any other.
    """
    variables: list[Any] = []
    map_tensors(lambda y: variables.append(y) or y, operands)  # type: ignore[func-returns-value]
    is_alone = not any(isinstance(y, Variable) and y._value is None for y in variables)
    startup = x._program._startup or default_startup_program()
    if is_alone and not global_scope()._values.has(x.name) and startup._desc.find_var(x.name):
        if mode.journal is not None:
            mode.journal.mark()
        with thread_guard(startup, startup):
            update()
        if mode.journal is not None:
            mode.journal.mark()
    elif may_give_values() and not is_guarded():
        choose_values()
        evaluate(lambda _: update())
    elif is_alone:
        evaluate(lambda _: update())
    else:
        update()


def _in_place(name: str, function: Callable[..., Variable], changes: _Changes) -> Any:
    compute = taking_arrays(function)

    @functools.wraps(function)
    def form(x: Any, *args: Any, **kwargs: Any) -> Any:
        def result_for(target: Variable) -> Variable:
            return _fitted(name, target, compute(target, *args, **kwargs), changes)

        trace = current_trace()
        if isinstance(x, np.ndarray) or variable(name, x)._value is not None:
            if trace is not None:  # Each call writes it back. Until then, its variable stands in.
                x = trace.lift(x)
                _overwrite(name, x, result_for(x))
                return x
            if may_give_values():
                choose_values()
            _update_value(name, x, evaluate(lambda t: result_for(t.lift(x))), changes)
        elif not x.persistable:
            _update_variable(name, x, result_for(x), changes)
        else:
            update = no_grad(lambda: _overwrite(name, x, result_for(x)))
            if trace is not None:
                update()
            elif x.is_parameter:
                _update_parameter(x, update, (args, kwargs))
            elif mode.gives_values and not is_guarded():
                evaluate(lambda _: update())
            else:
                update()
        return x

    form.__name__ = form.__qualname__ = name
    form.__module__ = __name__
    return form


# What the forms compute that have no function of their name.


def _zero(x: Variable) -> Variable:
    return creation.zeros_like(x)


def _fill(x: Variable, value: Operand) -> Variable:
    return as_type_of(x, value).reshape([]).expand_as(x)


def _copy(x: Variable, other: Variable, blocking: bool = True) -> Variable:
    return as_type_of(x, other).expand_as(x)


def _uniform(
    x: Variable, min: float = 0.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Variable:
    return random.uniform(call("shape", x), x.dtype, min, max, seed)


def _normal(x: Variable, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Variable:
    return random.draw("normal", call("shape", x), x.dtype, 0, mean=float(mean), std=float(std))


def _log_normal(
    x: Variable, mean: float = 1.0, std: float = 2.0, name: str | None = None
) -> Variable:
    return _normal(x, mean, std).exp()


def _exponential(x: Variable, lam: float = 1.0, name: str | None = None) -> Variable:
    return -(-_uniform(x)).log1p() / number("exponential_", "lam", lam, least=0)


def _bernoulli(x: Variable, p: Operand = 0.5, name: str | None = None) -> Variable:
    return random.bernoulli(as_type_of(x, p).expand_as(x))


def _fill_diagonal(
    x: Variable, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Variable:
    unsupported("fill_diagonal_", wrap=wrap)
    if x.ndim < 2 or (x.ndim > 2 and (offset != 0 or len(set(x.shape)) > 1)):
        fail(ValueError, f"fill_diagonal_: it takes a matrix, or equal sizes and no offset: {x}")
    first, *others = (
        call("iota", call("shape", x)[axis : axis + 1]).unsqueeze([-1] * (x.ndim - 1 - axis))
        for axis in range(x.ndim)
    )
    is_on_it = functools.reduce(Variable.logical_and, (each - first == offset for each in others))
    return where(is_on_it, as_type_of(x, value), x)


_FILLS = (
    _bernoulli,
    _copy,
    _exponential,
    _fill,
    _fill_diagonal,
    _log_normal,
    _normal,
    _uniform,
    _zero,
)
# The methods that have an in-place form, by what that changes.
_METHODS = {
    _Changes.ELEMENTS: """abs acos acosh add addmm asin asinh atan atanh baddbmm bitwise_and
        bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
        ceil clamp clip copysign cos cosh cumprod cumsum digamma div divide erf erfinv exp expm1
        floor floor_divide floor_mod frac hypot index_add index_fill index_put ldexp lerp lgamma log
        log10 log1p log2 logit masked_fill masked_scatter mod mul multiply nan_to_num neg pow
        put_along_axis reciprocal remainder renorm round rsqrt scale scatter scatter_add sigmoid sin
        sinc sinh sqrt square sub subtract tan tanh tril triu trunc""",
    _Changes.SHAPE: "flatten reshape squeeze unsqueeze",
    _Changes.ANYTHING: """cast equal greater_equal greater_than less less_equal less_than
        logical_and logical_not logical_or logical_xor not_equal t transpose""",
}

FORMS: dict[str, Callable[..., Any]] = {
    f"{name}_": _in_place(f"{name}_", vars(Methods)[name], changes)
    for changes, names in _METHODS.items()
    for name in names.split()
} | {
    f"{fill.__name__[1:]}_": _in_place(f"{fill.__name__[1:]}_", fill, _Changes.ELEMENTS)
    for fill in _FILLS
}


def where_(condition: Variable, x: Variable, y: Operand, name: str | None = None) -> Variable:
    """It is `x` that changes."""
    changed: Variable = _choose(x, condition, y)
    return changed


def _chosen(x: Variable, condition: Variable, y: Operand) -> Variable:
    return where(condition, x, y)


_choose = _in_place("where_", _chosen, _Changes.ELEMENTS)
FORMS["where_"] = where_


def attach() -> None:
    for name, form in FORMS.items():
        setattr(Variable, name, form)
