"""Holds a function's derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._graph import dtypes
from oarlock._graph.errors import count, fail, one_of
from oarlock._graph.program import is_guarded
from oarlock._trace.function import StaticFunction
from oarlock.func._calls import Function, present, refilled
from oarlock.func._derivatives import jvp, vjp

# By type: the step of the central difference, and the tolerance that its error allows.
_DEFAULTS = {"float64": (1e-6, 1e-5), "float32": (1e-2, 1e-2)}


def _arrays(nest: Any) -> Any:
    floats = (
        np.asarray(x, dtypes.get_default_dtype() if type(x) is float else None)
        for x in present(nest)
    )
    return refilled(nest, floats)


def _dot(a: Any, b: Any) -> float:
    return sum(
        float(np.sum(np.float64(x) * y)) for x, y in zip(present(a), present(b), strict=True)
    )


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raises AssertionError if a derivative of `f` up to this order is wrong at `args`.

    It compares along seeded random directions. The arguments are arrays of floats, or nests of
    them. float64 gives a much sharper test than float32.
    """
    if is_guarded():
        fail(
            RuntimeError,
            "check_grads: it runs the function, so call it outside any program or trace",
        )
    point, rng = _arrays(tuple(args)), np.random.default_rng(0)
    step, tolerance = _DEFAULTS[
        "float32" if any(x.dtype == "float32" for x in present(point)) else "float64"
    ]
    step = eps or step
    tolerances = {
        "rtol": tolerance if rtol is None else rtol,
        "atol": tolerance if atol is None else atol,
    }

    def like(nest: Any) -> Any:
        return refilled(nest, (rng.standard_normal(x.shape).astype(x.dtype) for x in present(nest)))

    def check(function: Function, left: int, path: str) -> None:
        run, direction = StaticFunction(function), like(point)

        def at(distance: float) -> Any:
            pairs = zip(present(point), present(direction), strict=True)
            return run(*refilled(point, (np.asarray(x + distance * v, x.dtype) for x, v in pairs)))

        ahead, behind = at(step), at(-step)
        slopes = [
            np.asarray(a - b) / (2 * step)
            for a, b in zip(present(ahead), present(behind), strict=True)
        ]
        weights = like(ahead)
        derived: dict[str, Function] = {
            "fwd": lambda *x: jvp(function, x, direction)[1],
            "rev": lambda *x: vjp(function, *x)[1](weights),
        }
        for mode in modes:
            found = StaticFunction(derived[one_of("check_grads", "a mode", mode, *derived)])(*point)
            pairs: Any = zip(present(found), slopes, strict=True)
            if mode == "rev":
                pairs = [(_dot(found, direction), _dot(slopes, weights))]
            for actual, expected in pairs:
                message = f"the derivative {path}{mode} differs from finite differences"
                np.testing.assert_allclose(
                    actual, expected, equal_nan=False, err_msg=message, **tolerances
                )  # type: ignore[call-overload]
            if left > 1:
                check(derived[mode], left - 1, f"{path}{mode} then ")

    check(f, count("check_grads", "order", order), "")
