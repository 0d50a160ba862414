"""Random values. They are drawn anew in every run and loop step."""

from __future__ import annotations

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import (
    ShapeLike,
    Size,
    call,
    constant,
    convert,
    integer,
    program_of,
    promote,
    random_key,
    scalar_size,
    sizes,
    variable,
)
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.creation import full_like

__all__ = [
    "bernoulli",
    "log_normal",
    "multinomial",
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "standard_normal",
    "uniform",
]


def draw(op: str, shape: ShapeLike, dtype: DTypeLike | None, seed: int, **attrs: float) -> Variable:
    """Random values. With a seed other than 0 they are the same in every run."""
    size = sizes(op, shape)
    key = constant(seed, "int64", [size]) if seed else random_key(program_of([size]))
    return call(op, key, size, dtype=dtypes.resolve(dtype), **attrs)


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    min: float = 0.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    return draw("uniform", shape, dtype, seed, min=min, max=max)


def rand(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return uniform(shape, dtype, 0.0, 1.0)


def randn(shape: ShapeLike, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return draw("normal", shape, dtype, 0)


standard_normal = randn


def normal(
    mean: Operand = 0.0, std: Operand = 1.0, shape: ShapeLike | None = None, name: str | None = None
) -> Variable:
    """Where `mean` or `std` is a variable, the result has its shape and type."""
    if isinstance(mean, Variable) or isinstance(std, Variable):
        centre, spread = promote(mean, std)
        return centre + spread * randn(call("shape", centre + spread), centre.dtype)
    if shape is None:
        fail(ValueError, "normal: it needs a shape")
    return draw("normal", shape, None, 0, mean=float(mean), std=float(std))


def randint(
    low: int = 0,
    high: int | None = None,
    shape: ShapeLike = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    """From `low` up to, but not including, `high`. With one bound, from 0 up to that."""
    low, high = (integer("randint", b) for b in ((0, low) if high is None else (low, high)))
    dtype = dtypes.resolve(dtype or "int64")
    if dtype not in ("int32", "int64"):
        fail(TypeError, f"randint: dtype must be int32 or int64, not {dtype}")
    if dtype == "int32" and not -(2**31) <= low <= high <= 2**31:
        fail(ValueError, f"randint: int32 cannot hold the range from {low} to {high}")
    size = sizes("randint", shape)
    return convert(call("randint", random_key(program_of([size])), size, low=low, high=high), dtype)


def randperm(n: Size, dtype: DTypeLike = "int64", name: str | None = None) -> Variable:
    return convert(rand([n], "float64").argsort(), dtypes.resolve(dtype))


def bernoulli(x: Variable, p: float | None = None, name: str | None = None) -> Variable:
    """1 with the probability `x`, or `p` if that is given, and else 0."""
    key = random_key(program_of([variable("bernoulli", x)]))
    return call("bernoulli", key, x if p is None else full_like(x, p))


def multinomial(
    x: Variable, num_samples: Size = 1, replacement: bool = False, name: str | None = None
) -> Variable:
    """Draws indices along the last axis, with probabilities in proportion to the weights in `x`."""
    key = random_key(program_of([variable("multinomial", x)]))
    count = scalar_size("multinomial", num_samples, [key])
    return call("multinomial", key, x, count, replacement=bool(replacement))


def rand_like(
    input: Variable, name: str | None = None, *, dtype: DTypeLike | None = None
) -> Variable:
    return rand(call("shape", input), dtype or input.dtype)


def randn_like(x: Variable, dtype: DTypeLike | None = None, name: str | None = None) -> Variable:
    return randn(call("shape", x), dtype or x.dtype)


def randint_like(
    x: Variable,
    low: int = 0,
    high: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    return convert(randint(low, high, call("shape", x)), dtypes.resolve(dtype or x.dtype))


def log_normal(
    mean: Operand = 1.0, std: Operand = 2.0, shape: ShapeLike | None = None, name: str | None = None
) -> Variable:
    """The exponential of `normal(mean, std, shape)`."""
    return normal(mean, std, shape).exp()
