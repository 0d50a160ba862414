"""Appends the ops that compute gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from oarlock import _core
from oarlock._graph.build import as_list, record_source_line, resolve_var, variable
from oarlock._graph.errors import add_source_line, fail, unsupported
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable

Named: TypeAlias = Iterable[Variable | str] | None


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
    pairs = _core.append_backward(
        loss._var,
        parameters,
        vars_named("append_backward", program, no_grad_set),
    )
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
    found = _core.gradients(
        [resolve_var("gradients", program, target) for target in outputs],
        vars_named("gradients", program, inputs),
        weights,
        vars_named("gradients", program, no_grad_set),
    )
    return [None if var is None else Variable(program, var) for var in found]
