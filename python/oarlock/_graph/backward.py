"""Appends the ops that compute gradients."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from oarlock import _core
from oarlock._graph.build import as_list, record_source_line, resolve_var, variable
from oarlock._graph.errors import add_source_line, fail, unsupported
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable

Named: TypeAlias = Iterable[Variable | str] | None

GRADIENT_SUFFIX = "@GRAD"


class _Pass(NamedTuple):
    """What one call of `gradients` or `append_backward` differentiated, by name."""

    targets: list[str]
    weights: list[str | None]
    stops: list[str]


_passes: WeakKeyDictionary[Program, list[_Pass]] = WeakKeyDictionary()
_naming = threading.Lock()


def _note_pass(
    program: Program,
    targets: list[_core.Var],
    weights: list[_core.Var | None],
    stops: list[_core.Var],
) -> None:
    if all(var.block == 0 for var in (*targets, *weights, *stops) if var is not None):
        _passes.setdefault(program, []).append(
            _Pass(
                [var.name for var in targets],
                [None if var is None else var.name for var in weights],
                [var.name for var in stops],
            )
        )


def _passes_of(program: Program) -> Iterator[_Pass]:
    """Its own, and those of the programs that it shares the targets with, as a clone does."""
    yield from _passes.get(program, ())
    for other, passes in list(_passes.items()):
        for each in passes if other is not program else ():
            names = [name for name in (*each.targets, *each.weights, *each.stops) if name]
            pairs = [(program._desc.find_var(n), other._desc.find_var(n)) for n in names]
            if all(a is not None and b is not None and a.origin == b.origin for a, b in pairs):
                yield each


def name_gradient(program: Program, name: str) -> None:
    """Appends the variable "x@GRAD" if it is missing, from the first pass that reaches `x`.

    A pass keeps only the gradients that it was asked for, so this one is derived again. The
    compiler merges the ops that the two have in common.
    """
    desc = program._desc
    if desc.find_var(name) is not None:
        return
    if (source := desc.find_var(name.removesuffix(GRADIENT_SUFFIX))) is None:
        return
    with _naming:
        if desc.find_var(name) is not None:
            return
        record_source_line(program)
        for each in _passes_of(program):
            (found,) = _core.gradients(
                vars_named("fetch_list", program, each.targets),
                [source],
                [None if weight is None else desc.find_var(weight) for weight in each.weights],
                vars_named("fetch_list", program, each.stops),
            )
            if found is not None:
                role = _core.swap_role(desc, "backward")
                desc.rename(desc.append("assign", [found], {}, [])[0], name)
                _core.swap_role(desc, role)
                return
    reason = (
        "it has stop_gradient set, as data has by default"
        if source.stop_gradient
        else "no loss or target that was differentiated depends on it"
    )
    raise ValueError(f"cannot fetch {name!r}: {source.name!r} has no gradient, since {reason}")


def vars_named(function: str, program: Program, items: Named | Variable) -> list[_core.Var]:
    found = []
    for item in as_list(items):
        var = (
            program._desc.find_var(item)
            if isinstance(item, str)
            else resolve_var(function, program, item)
        )
        if var is None:
            fail(ValueError, f"{function}: the program has no variable named {item!r}")
        found.append(var)
    return found


@add_source_line()
def append_backward(
    loss: Variable,
    parameter_list: Named = None,
    no_grad_set: Named = None,
    callbacks: None = None,
    checkpoints: None = None,
    distop_context: None = None,
) -> list[tuple[Variable, Variable]]:
    """Returns (parameter, gradient) for each trainable parameter that the loss depends on."""
    unsupported(
        "append_backward",
        callbacks=callbacks is not None,
        checkpoints=checkpoints is not None,
        distop_context=distop_context is not None,
    )
    program = variable("append_backward", loss)._program
    program._note_static_use()
    record_source_line(program)
    parameters = vars_named("append_backward", program, parameter_list)
    if parameter_list is not None and not parameters:
        return []  # The core would take an empty list for all of them.
    stops = vars_named("append_backward", program, no_grad_set)
    pairs = _core.append_backward(loss._var, parameters, stops)
    _note_pass(program, [loss._var], [], stops)
    return [
        (Variable(program, parameter), Variable(program, gradient)) for parameter, gradient in pairs
    ]


@add_source_line()
def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: Named = None,
) -> list[Variable | None]:
    """Returns the gradient of the sum of the targets with respect to each input.

    It is None for an input that they do not depend on, or that has `stop_gradient` set, as data has
    by default. If an input is overwritten, the gradient is with respect to the first of its values
    that an op reads or writes.
    """
    outputs = [variable("gradients", target) for target in as_list(targets)]
    if not outputs:
        fail(ValueError, "gradients: there is no target")
    program = outputs[0]._program
    program._note_static_use()
    record_source_line(program)
    weights = [
        None if w is None else resolve_var("gradients", program, w)
        for w in as_list(target_gradients)
    ]
    ends = [resolve_var("gradients", program, target) for target in outputs]
    sources = vars_named("gradients", program, inputs)
    stops = vars_named("gradients", program, no_grad_set)
    found = _core.gradients(ends, sources, weights, stops)
    _note_pass(program, ends, weights, stops)
    return [None if var is None else Variable(program, var) for var in found]
