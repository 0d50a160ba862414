"""Branches and loops that data decide. Their functions are called while the program is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core, _dtype, _unique_name
from oarlock._build import call, constant, integer, located, program_of, promote, var_in, variable
from oarlock._errors import blamed, fail
from oarlock._nest import leaves, outline, rebuild
from oarlock._program import program_guard
from oarlock._variable import Variable

__all__ = ["case", "cond", "switch_case", "while_loop"]

Branch: TypeAlias = Callable[[], Any]


def _callable(function: str, what: str, given: Any) -> Any:
    if not callable(given):
        fail(TypeError, f"{function}: {what} must be callable, not {type(given).__name__}")
    return given


def _one(function: str, what: str, x: object, dtypes: Sequence[str]) -> Variable:
    """A variable of one element, as 0-d."""
    x = variable(function, x)
    if x.dtype not in dtypes:
        fail(TypeError, f"{function}: {what} must be {' or '.join(dtypes)}, but it is {x!r}")
    if any(size not in (1, -1) for size in x.shape):
        fail(ValueError, f"{function}: {what} must have one element, but it is {x!r}")
    return x.reshape([]) if x.ndim else x


def _as_variable(function: str, leaf: Any, dtype: str | None = None) -> Variable:
    """A number takes `dtype`, unless it is a fraction and that is no float type."""
    if isinstance(leaf, Variable):
        return leaf
    if not isinstance(leaf, int | float | np.ndarray | np.generic):
        fail(TypeError, f"{function}: a variable or a number is needed, not {type(leaf).__name__}")
    if isinstance(leaf, np.ndarray | np.generic):
        dtype = _dtype.resolve(leaf.dtype)
    elif dtype is None or (isinstance(leaf, float) and not _dtype.is_float(dtype)):
        return promote(leaf)[0]
    return constant(leaf, dtype)


def _choose(function: str, selector: Variable, branches: Sequence[Branch]) -> Any:
    program = program_of([selector])
    returned: list[Any] = []

    def trace(branch: Branch) -> _core.Block:
        return _core.build_branch(program._desc, lambda: returned.append(branch()))

    results: list[list[_core.Var]] = [[] for _ in branches]
    with program_guard(program):  # For ops without inputs.
        blocks = [trace(branch) for branch in branches]
        outlines = list(dict.fromkeys(map(outline, returned)))
        if len(outlines) > 1:
            fail(
                ValueError,
                f"{function}: one branch returns {outlines[0]} and another {outlines[1]}",
            )
        for alike in zip(*map(leaves, returned), strict=True):
            if alike[0] is None:
                continue
            types = [x.dtype for x in alike if isinstance(x, Variable)]
            if any(isinstance(x, float) for x in alike):
                types.append(_dtype.get_default_dtype())
            for own, leaf in zip(results, alike, strict=True):
                own.append(var_in(program, _as_variable(function, leaf, next(iter(types), None))))
    located(program)
    with blamed():
        chosen = _core.choose(var_in(program, selector), blocks, results)
    outputs = (Variable(program, var) for var in chosen)
    return rebuild(returned[0], (x if x is None else next(outputs) for x in leaves(returned[0])))


def cond(
    pred: Variable,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """What `true_fn()` returns if `pred` holds, and else what `false_fn()` does. Only one runs.

    Both must return the same structure of variables, numbers and None. Sizes may differ.
    """
    branches = [
        (lambda: None) if given is None else _callable("cond", what, given)
        for what, given in (("true_fn", true_fn), ("false_fn", false_fn))
    ]
    return _choose("cond", _one("cond", "pred", pred, ["bool"]), branches)


def _pairs(function: str, what: str, given: Any) -> list[tuple[Any, Branch]]:
    if not isinstance(given, list | tuple):
        fail(TypeError, f"{function}: {what} must be a list, not {type(given).__name__}")
    if not given:
        fail(ValueError, f"{function}: {what} is empty")
    for pair in given:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            fail(TypeError, f"{function}: {what} must hold pairs, not {pair!r}")
    return [(key, _callable(function, "each branch", branch)) for key, branch in given]


def _first_that_holds(
    function: str, pairs: list[tuple[Variable, Branch]], default: Branch | None
) -> Any:
    branches = [branch for _, branch in pairs]
    if default is None:
        pairs = pairs[:-1]
    else:
        branches.append(_callable(function, "default", default))
    near = [pred for pred, _ in pairs]
    index = constant(len(pairs), "int64", near)
    for position, (pred, _) in reversed(list(enumerate(pairs))):
        index = call("where", pred, constant(position, "int64", near), index)
    return _choose(function, index, branches)


def case(
    pred_fn_pairs: Sequence[tuple[Variable, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the first function whose predicate holds; if none does, `default` or else the last."""
    pairs = [
        (_one("case", "each predicate", pred, ["bool"]), branch)
        for pred, branch in _pairs("case", "pred_fn_pairs", pred_fn_pairs)
    ]
    return _first_that_holds("case", pairs, default)


def switch_case(
    branch_index: Variable,
    branch_fns: Mapping[int, Branch] | Sequence[Branch] | Sequence[tuple[int, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function of this index; if there is none, `default` or else that of the largest."""
    index = _one("switch_case", "branch_index", branch_index, ["int32", "int64", "uint8"])
    given: Any = list(branch_fns.items()) if isinstance(branch_fns, Mapping) else branch_fns
    if isinstance(given, list | tuple) and all(map(callable, given)):
        given = list(enumerate(given))
    branches: dict[int, Branch] = {}
    for key, branch in _pairs("switch_case", "branch_fns", given):
        if integer("switch_case", key) in branches:
            fail(ValueError, f"switch_case: the index {key} has two branches")
        branches[key] = branch
    index = index.cast("int64")
    pairs = [(index == key, branches[key]) for key in sorted(branches)]
    return _first_that_holds("switch_case", pairs, default)


def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` holds.

    A loop variable keeps its type and rank. If `body` changes a size, it is called once more, with
    that size as -1. `is_test` has no effect: a history is kept only for a gradient that runs.
    """
    _callable("while_loop", "cond", cond)
    _callable("while_loop", "body", body)
    if not isinstance(loop_vars, list | tuple):
        fail(TypeError, f"while_loop: loop_vars must be a list, not {type(loop_vars).__name__}")
    if not leaves(loop_vars):
        fail(ValueError, "while_loop: loop_vars is empty")
    program = program_of(leaves(loop_vars))
    rewinds: list[Callable[[], None]] = []

    def nested(states: list[_core.Var]) -> list[Any]:
        return list(rebuild(loop_vars, (Variable(program, var) for var in states)))

    def test(states: list[_core.Var]) -> _core.Var:
        holds = _one("while_loop", "what cond returns", cond(*nested(states)), ["bool"])
        located(program)
        return var_in(program, holds)

    def trip(states: list[_core.Var]) -> list[_core.Var]:
        # A body that is built again must find the parameters that it made the first time.
        rewinds.append(_unique_name.rewinder())
        rewinds[0]()
        returned = body(*nested(states))
        if len(loop_vars) == 1 and outline([returned]) == outline(loop_vars):
            returned = [returned]
        if outline(returned) != outline(loop_vars):
            fail(
                ValueError,
                f"while_loop: loop_vars is {outline(loop_vars)}, "
                f"but body returns {outline(returned)}",
            )
        results = [
            var_in(program, _as_variable("while_loop", leaf, state.dtype))
            for leaf, state in zip(leaves(returned), states, strict=True)
        ]
        located(program)
        return results

    with program_guard(program):  # For ops without inputs.
        first = [var_in(program, _as_variable("while_loop", x)) for x in leaves(loop_vars)]
        return nested(_core.while_loop(test, trip, first))
