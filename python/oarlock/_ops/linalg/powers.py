"""Long products: chains, powers and the exponential."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from oarlock._graph.build import call, integer, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._ops.linalg.arguments import floats, identity_like, squares
from oarlock._ops.linalg.norms import vector_norm
from oarlock._ops.linalg.systems import inv
from oarlock._ops.math import where

# An unknown size is most often that of a batch, and so large.
_ASSUMED_SIZE = 1000

# The Padé approximant of degree 13 is as exact as float64 up to this norm (Higham, 2005).
_PADE_REACH = 5.37
_PADE = [math.comb(13, j) / math.perm(26, j) for j in range(14)]
# Every squaring is computed, and then kept or not, so that each matrix can have its own count.
_MOST_SQUARINGS = 24


def multi_dot(x: Sequence[Variable], name: str | None = None) -> Variable:
    """The product of a chain, in the cheapest order. Its two ends may be vectors."""
    chain = [variable("multi_dot", each) for each in x]
    if len(chain) < 2:
        fail(ValueError, f"multi_dot: it takes at least two matrices, not {len(chain)}")
    for place, each in enumerate(chain):
        if each.ndim < (1 if place in (0, len(chain) - 1) else 2):
            fail(ValueError, f"multi_dot: it takes matrices, and vectors at the ends, not {each}")
    first = chain[0].unsqueeze(0) if chain[0].ndim == 1 else chain[0]
    last = chain[-1].unsqueeze(-1) if chain[-1].ndim == 1 else chain[-1]
    parts = [first, *chain[1:-1], last]
    sides = [first.shape[-2], *(each.shape[-1] for each in parts)]
    sides = [_ASSUMED_SIZE if side < 0 else side for side in sides]

    # For each run [begin, end) of the chain, its least cost and the place at which to split it.
    best = {(i, i + 1): (0, i) for i in range(len(parts))}
    for i, k in sorted(
        itertools.combinations(range(len(sides)), 2), key=lambda run: run[1] - run[0]
    ):
        if k > i + 1:
            best[i, k] = min(
                (best[i, j][0] + best[j, k][0] + sides[i] * sides[j] * sides[k], j)
                for j in range(i + 1, k)
            )

    def product(begin: int, end: int) -> Variable:
        split = best[begin, end][1]
        return parts[begin] if split == begin else product(begin, split) @ product(split, end)

    added = [axis for axis, end in ((-2, chain[0]), (-1, chain[-1])) if end.ndim == 1]
    result = product(0, len(parts))
    return result.squeeze(added) if added else result


def matrix_power(x: Variable, n: int, name: str | None = None) -> Variable:
    squares("matrix_power", x)
    if integer("matrix_power", n) == 0:
        return call("expand_as", identity_like(x), x)
    result = base = x.clone() if n > 0 else inv(x)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def matrix_exp(x: Variable, name: str | None = None) -> Variable:
    """By scaling and squaring. A matrix whose 1-norm is above 9e7, or not finite, gives NaN."""
    if floats("matrix_exp", x).ndim == 0 or x.shape[-2:] == (0, 0):
        return x.exp()
    size = vector_norm(squares("matrix_exp", x).detach(), 1, -2, True)
    size = vector_norm(size, math.inf, -1, True)
    squarings = (size / _PADE_REACH).clip(1).log2().ceil()
    a = x * where(squarings <= _MOST_SQUARINGS, 0.5**squarings, math.nan)

    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def even_powers(c: Sequence[float]) -> Variable:
        low = c[0] * identity_like(x) + c[1] * a2 + c[2] * a4 + c[3] * a6
        return low + a6 @ (c[4] * a2 + c[5] * a4 + c[6] * a6)

    even, odd = even_powers(_PADE[::2]), a @ even_powers(_PADE[1::2])
    result = call("solve", even - odd, even + odd)
    for done in range(_MOST_SQUARINGS):
        result = where(squarings > done, result @ result, result)
    return result
