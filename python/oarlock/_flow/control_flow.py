"""Branches and loops that depend on data. Their functions run while the program is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from oarlock import _core
from oarlock._graph import dtypes, unique_name
from oarlock._graph.build import (
    call,
    constant,
    integer,
    program_of,
    promote,
    record_source_line,
    resolve_var,
    var_in,
    variable,
)
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.nest import describe_structure, leaves, rebuild
from oarlock._graph.program import program_guard
from oarlock._graph.variable import Variable

__all__ = ["case", "cond", "switch_case", "while_loop"]

Branch: TypeAlias = Callable[[], Any]


def _callable(function: str, what: str, given: Any) -> Any:
    if not callable(given):
        fail(TypeError, f"{function}: {what} must be callable, not {type(given).__name__}")
    return given


def _scalar(function: str, what: str, x: object, allowed: Sequence[str]) -> Variable:
    """Checks that `x` has one element and an allowed type, and returns it as 0-d."""
    x = variable(function, x)
    if x.dtype not in allowed:
        fail(TypeError, f"{function}: {what} must be {' or '.join(allowed)}, but it is {x!r}")
    if any(size not in (1, -1) for size in x.shape):
        fail(ValueError, f"{function}: {what} must have one element, but it is {x!r}")
    return x.reshape([]) if x.ndim else x


def _as_variable(function: str, leaf: Any, dtype: str | None = None) -> Variable:
    """Converts a number to a constant of `dtype`. A float never becomes an integer."""
    if isinstance(leaf, Variable):
        return leaf
    if not isinstance(leaf, int | float | np.ndarray | np.generic):
        fail(TypeError, f"{function}: a variable or a number is needed, not {type(leaf).__name__}")
    if isinstance(leaf, np.ndarray | np.generic):
        dtype = dtypes.resolve(leaf.dtype)
    elif dtype is None or (isinstance(leaf, float) and not dtypes.is_float(dtype)):
        return promote(leaf)[0]
    return constant(leaf, dtype)


def _choose(function: str, selector: Variable, branches: Sequence[Branch]) -> Any:
    """Builds a block for each branch, and appends the op that runs the one that is selected."""
    program = program_of([selector])
    returned: list[Any] = []

    def build_branch(branch: Branch) -> _core.Block:
        return _core.build_branch(program._desc, lambda: returned.append(branch()))

    results: list[list[_core.Var]] = [[] for _ in branches]
    with program_guard(program):  # Ops without inputs must go to this program too.
        blocks = [build_branch(branch) for branch in branches]
        structures = list(dict.fromkeys(map(describe_structure, returned)))
        if len(structures) > 1:
            fail(
                ValueError,
                f"{function}: one branch returns {structures[0]} and another {structures[1]}",
            )
        for corresponding in zip(*map(leaves, returned), strict=True):
            if corresponding[0] is None:
                continue
            types = [x.dtype for x in corresponding if isinstance(x, Variable)]
            if any(isinstance(x, float) for x in corresponding):
                types.append(dtypes.get_default_dtype())
            for branch_results, leaf in zip(results, corresponding, strict=True):
                result = _as_variable(function, leaf, next(iter(types), None))
                branch_results.append(resolve_var(function, program, result))
    record_source_line(program)
    with add_source_line():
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
    return _choose("cond", _scalar("cond", "pred", pred, ["bool"]), branches)


def _pairs(function: str, what: str, given: Any) -> list[tuple[Any, Branch]]:
    if not isinstance(given, list | tuple):
        fail(TypeError, f"{function}: {what} must be a list, not {type(given).__name__}")
    if not given:
        fail(ValueError, f"{function}: {what} is empty")
    for pair in given:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            fail(TypeError, f"{function}: {what} must hold pairs, not {pair!r}")
    return [(key, _callable(function, "each branch", branch)) for key, branch in given]


def _choose_first_true(
    function: str, pairs: list[tuple[Variable, Branch]], default: Branch | None
) -> Any:
    branches = [branch for _, branch in pairs]
    if default is None:
        pairs = pairs[:-1]
    else:
        branches.append(_callable(function, "default", default))
    program_from = [pred for pred, _ in pairs]
    index = constant(len(pairs), "int64", program_from)
    for position, (pred, _) in reversed(list(enumerate(pairs))):
        index = call("where", pred, constant(position, "int64", program_from), index)
    return _choose(function, index, branches)


def case(
    pred_fn_pairs: Sequence[tuple[Variable, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the first function whose predicate holds; if none does, `default` or else the last."""
    pairs = [
        (_scalar("case", "each predicate", pred, ["bool"]), branch)
        for pred, branch in _pairs("case", "pred_fn_pairs", pred_fn_pairs)
    ]
    return _choose_first_true("case", pairs, default)


def switch_case(
    branch_index: Variable,
    branch_fns: Mapping[int, Branch] | Sequence[Branch] | Sequence[tuple[int, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function of this index; if there is none, `default` or else that of the largest."""
    index = _scalar("switch_case", "branch_index", branch_index, ["int32", "int64", "uint8"])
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
    return _choose_first_true("switch_case", pairs, default)


def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` holds.

    A loop variable keeps its type and rank. If `body` changes a size, it is called once more, with
    that size as -1. `is_test` has no effect: states are kept only if a gradient needs them.
    """
    _callable("while_loop", "cond", cond)
    _callable("while_loop", "body", body)
    if not isinstance(loop_vars, list | tuple):
        fail(TypeError, f"while_loop: loop_vars must be a list, not {type(loop_vars).__name__}")
    if not leaves(loop_vars):
        fail(ValueError, "while_loop: loop_vars is empty")
    program = program_of(leaves(loop_vars))
    restorers: list[Callable[[], None]] = []

    def nested(states: list[_core.Var]) -> list[Any]:
        return list(rebuild(loop_vars, (Variable(program, var) for var in states)))

    def build_condition(states: list[_core.Var]) -> _core.Var:
        holds = _scalar("while_loop", "what cond returns", cond(*nested(states)), ["bool"])
        record_source_line(program)
        return var_in(program, holds)

    def build_body(states: list[_core.Var]) -> list[_core.Var]:
        # If the body is built again, it must generate the same names, to reuse its parameters.
        restorers.append(unique_name.save_counters())
        restorers[0]()
        returned = body(*nested(states))
        if len(loop_vars) == 1 and describe_structure([returned]) == describe_structure(loop_vars):
            returned = [returned]
        if describe_structure(returned) != describe_structure(loop_vars):
            fail(
                ValueError,
                f"while_loop: loop_vars is {describe_structure(loop_vars)}, "
                f"but body returns {describe_structure(returned)}",
            )
        results = [
            var_in(program, _as_variable("while_loop", leaf, state.dtype))
            for leaf, state in zip(leaves(returned), states, strict=True)
        ]
        record_source_line(program)
        return results

    with program_guard(program):  # Ops without inputs must go to this program too.
        initial = [var_in(program, _as_variable("while_loop", x)) for x in leaves(loop_vars)]
        return nested(_core.while_loop(build_condition, build_body, initial))
