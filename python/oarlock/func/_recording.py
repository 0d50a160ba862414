"""An evaluation on values, kept so that a later trace can repeat and differentiate it."""

from __future__ import annotations

from typing import Any

from oarlock._graph.build import call, record_source_line, var_in
from oarlock._graph.program import default_main_program
from oarlock._graph.variable import Variable
from oarlock._trace.trace import Trace
from oarlock._trace.values import value_of
from oarlock.func._calls import as_variables, present, refilled


class Recording:
    """The ops that a trace has so far. `sources` is all that they read, the random state too."""

    def __init__(self, trace: Trace, results: Any) -> None:
        def first_value(x: Variable) -> Any:
            if x.name not in trace.overwritten:
                return call("assign", x)
            if x.persistable:
                return value_of(trace.program._borrowed.get(x.name, x)).copy()
            return trace.formulas[x.name](()).copy()

        self._program = trace.program.clone()
        read = [x for x in trace.program.list_vars() if x.is_data or x.persistable]
        self._source_names = [x.name for x in read]
        self._result_names = refilled(results, [x.name for x in present(results)])
        self.sources = [first_value(x) for x in read]

    def replay(self, sources: list[Any]) -> Any:
        """Appends the ops to the current program, and returns the results for these sources."""
        program, recorded = default_main_program(), self._program.global_block()
        given = zip(self._source_names, as_variables("vjp", sources), strict=True)
        made = record_source_line(program).inline(
            self._program._desc,
            {recorded.var(name)._var: var_in(program, x) for name, x in given},
            [recorded.var(name)._var for name in present(self._result_names)],
        )
        return refilled(self._result_names, [Variable(program, var) for var in made])
