"""An optimizer's `step()`, which takes its gradients from `backward()`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock._graph.program import current_trace
from oarlock._graph.variable import Variable
from oarlock._trace.step import evaluate
from oarlock._trace.trace import Trace
from oarlock._trace.values import choose_values


def take_step(
    parameters: Sequence[Variable], apply: Callable[[list[tuple[Variable, Variable]]], object]
) -> None:
    """Calls `apply` on (parameter, gradient) pairs. Outside a trace, it is one by itself."""

    def append(trace: Trace) -> None:
        distinct = {x.name: x for x in parameters}.values()
        found = [(x, trace.gradients.of(x)) for x in distinct if not x.stop_gradient]
        if pairs := [(x, gradient) for x, gradient in found if gradient is not None]:
            apply(pairs)

    if (trace := current_trace()) is not None:
        append(trace)
    else:
        choose_values()
        evaluate(append)
