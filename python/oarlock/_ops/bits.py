"""Operations on the bits of integers and bools, and on their divisors."""

from __future__ import annotations

import numpy as np

from oarlock._flow.control_flow import while_loop
from oarlock._graph import dtypes
from oarlock._graph.build import call, convert, promote, variable
from oarlock._graph.errors import fail, unsupported
from oarlock._graph.variable import Operand, Variable
from oarlock._ops.math import where

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "gcd",
    "lcm",
]


def _operands(function: str, x: Operand, y: Operand, out: None) -> list[Variable]:
    """Of two integer types, the wider wins."""
    unsupported(function, out=out is not None)
    pair = promote(x, y)
    dtype = dtypes.widest(each.dtype for each in pair)
    if dtypes.is_float(dtype):
        fail(TypeError, f"{function}: it takes integers or bools, not {x!r} and {y!r}")
    return [convert(each, dtype) for each in pair]


def _bitwise(op: str, op_for_bools: str, x: Operand, y: Operand, out: None) -> Variable:
    a, b = _operands(op, x, y, out)
    return call(op_for_bools if a.dtype == "bool" else op, a, b)


def bitwise_and(x: Operand, y: Operand, out: None = None, name: str | None = None) -> Variable:
    return _bitwise("bitwise_and", "logical_and", x, y, out)


def bitwise_or(x: Operand, y: Operand, out: None = None, name: str | None = None) -> Variable:
    return _bitwise("bitwise_or", "logical_or", x, y, out)


def bitwise_xor(x: Operand, y: Operand, out: None = None, name: str | None = None) -> Variable:
    return _bitwise("bitwise_xor", "not_equal", x, y, out)


def bitwise_not(x: Variable, out: None = None, name: str | None = None) -> Variable:
    unsupported("bitwise_not", out=out is not None)
    if dtypes.is_float(variable("bitwise_not", x).dtype):
        fail(TypeError, f"bitwise_not: it takes integers or bools, not {x!r}")
    if x.dtype == "bool":
        return call("logical_not", x)
    return bitwise_xor(x, 255 if x.dtype == "uint8" else -1)


bitwise_invert = bitwise_not


def bitwise_left_shift(
    x: Operand, y: Operand, is_arithmetic: bool = True, out: None = None, name: str | None = None
) -> Variable:
    """A count that is negative, or at least the width of the type, shifts all bits out."""
    return call("shift_left", *_operands("bitwise_left_shift", x, y, out))


def bitwise_right_shift(
    x: Operand, y: Operand, is_arithmetic: bool = True, out: None = None, name: str | None = None
) -> Variable:
    """An arithmetic shift fills with the sign, and a logical one with zeros."""
    a, count = _operands("bitwise_right_shift", x, y, out)
    shifted = call("shift_right", a, count)
    if is_arithmetic or a.dtype == "uint8":
        return shifted
    width = np.iinfo(a.dtype).bits
    copies_of_sign = bitwise_left_shift(-1, width - count)
    return where((count < 0) | (count >= width), 0, shifted & ~copies_of_sign)


def gcd(x: Operand, y: Operand, name: str | None = None) -> Variable:
    """The greatest common divisor, by Euclid's algorithm. It is 0 for two zeros."""
    a, b = _operands("gcd", x, y, None)
    if a.dtype == "bool":
        fail(TypeError, "gcd: it takes integers, not bools")

    def divide(a: Variable, b: Variable) -> list[Variable]:
        is_done = b == 0
        return [where(is_done, a, b), a % where(is_done, 1, b)]

    start = [(a + 0 * b).abs(), (b + 0 * a).abs()]
    divisor: Variable = while_loop(lambda _, b: (b != 0).any(), divide, start)[0]
    return divisor


def lcm(x: Operand, y: Operand, name: str | None = None) -> Variable:
    """The least common multiple, which is 0 if either is."""
    a, b = _operands("lcm", x, y, None)
    return (a // gcd(a, b).clip(min=1) * b).abs()
