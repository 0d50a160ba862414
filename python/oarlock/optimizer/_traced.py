"""An optimizer's `step()`, which takes its gradients from `backward()`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oarlock._graph.build import call_many, constant
from oarlock._graph.program import current_trace
from oarlock._graph.variable import Edits, Variable
from oarlock._runtime import owned
from oarlock._runtime.scope import global_scope
from oarlock._trace.step import evaluate
from oarlock._trace.trace import Trace
from oarlock._trace.values import choose_values

if TYPE_CHECKING:
    from oarlock.optimizer._optimizer import Optimizer, Pairs

# The optimizers whose bias correction reads the count of steps, each with one of its states.
_COUNTING = {"adamax": "moment"} | dict.fromkeys(
    ("adam", "adamw", "lamb", "nadam", "radam"), "moment1"
)


def _separate_counts(optimizer: Optimizer, trace: Trace, stepped: set[str]) -> None:
    """Declares a step count of its own for each parameter that has missed a step, or misses this.

    All others share the optimizer's, so that their bias correction is computed once.
    """
    desc, scope = trace.program._desc, global_scope()._values

    def exists(name: str) -> bool:
        return desc.find_var(name) is not None or scope.has(name)

    def count(name: str) -> Variable:
        return Variable(trace.program, desc.persistable(name, [], "int64"))

    shared = f"{optimizer._name}.step"
    for x in optimizer._stepped():
        prefix = f"{x.name}.{optimizer._name}."
        has_stepped = exists(prefix + _COUNTING[optimizer._op])
        if exists(prefix + "step"):
            count(prefix + "step")
        elif exists(shared) and has_stepped != (x.name in stepped):
            first = count(shared) if has_stepped else constant(0, "int64")
            call_many("assign", [first], [count(prefix + "step")])
            owned.share_fate(x.name, prefix + "step")
            trace.single_use_reason = f"the step count of {x.name}"
            optimizer._counts_version += 1
            Edits.count += 1
    if trace.watch is not None:
        trace.watch.add_edited("_counts_version", optimizer)


@contextmanager
def updating(optimizer: Optimizer, pairs: Pairs) -> Iterator[None]:
    """Goes around the ops of an optimizer's step, and does nothing outside a trace."""
    if (trace := current_trace()) is None:
        yield
        return
    if optimizer._op in _COUNTING and optimizer._parameters is not None:
        _separate_counts(optimizer, trace, {x.name for x, _ in pairs})
    trace.is_updating = True
    try:
        yield
    finally:
        trace.is_updating = False
    trace.note_update(x for x, _ in pairs)


def take_step(
    parameters: Sequence[Variable], apply: Callable[[list[tuple[Variable, Variable]]], object]
) -> None:
    """Calls `apply` on (parameter, gradient) pairs. Outside a trace, it is one by itself."""

    def append(trace: Trace) -> None:
        distinct = {x.name: x for x in parameters}.values()
        trace.check_sources(distinct)
        found = [(x, trace.gradients.of(x)) for x in distinct if not x.stop_gradient]
        if pairs := [(x, gradient) for x, gradient in found if gradient is not None]:
            apply(pairs)

    if (trace := current_trace()) is not None:
        append(trace)
    else:
        choose_values()
        evaluate(append)
