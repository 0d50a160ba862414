"""The settings with which a program is compiled and run."""

from __future__ import annotations

import numpy as np

from oarlock import _core
from oarlock._graph.program import Program, default_main_program
from oarlock._missing import explains_missing


class _Switch:
    """A descriptor for a bool field of the C++ strategy. A field may have several Python names."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, strategy: BuildStrategy, owner: object = None) -> bool:
        return bool(getattr(strategy._values, self._field))

    def __set__(self, strategy: BuildStrategy, value: bool) -> None:
        if not isinstance(value, int | np.bool_):
            raise TypeError(f"BuildStrategy.{self._field} must be a bool, not {value!r}")
        setattr(strategy._values, self._field, bool(value))


class BuildStrategy:
    """How a CompiledProgram runs. A change takes effect with the next run."""

    _HINTS = ("enable_inplace", "memory_optimize", "fuse_elewise_add_act_ops", "enable_addto")
    __slots__ = ("_values", *_HINTS)

    force_sequential_run = sequential_run = _Switch("force_sequential_run")
    enable_fusion = build_cinn_pass = _Switch("enable_fusion")

    def __init__(self) -> None:
        self._values = _core.BuildStrategy()
        for hint in self._HINTS:
            setattr(self, hint, False)

    @property
    def recompute(self) -> str:
        """What backward computes again: "off", "mirror", "echo" or "auto"."""
        return self._values.recompute

    @recompute.setter
    def recompute(self, policy: str) -> None:
        if not isinstance(policy, str):
            raise TypeError(
                f'BuildStrategy.recompute must be "off", "mirror", "echo" or "auto", not {policy!r}'
            )
        self._values.recompute = policy

    @property
    def memory_budget(self) -> int | None:
        """The most bytes that a plan may take. While it is set, `recompute` is "auto"."""
        return self._values.memory_budget

    @memory_budget.setter
    def memory_budget(self, size: float | None) -> None:
        if size is None:
            self._values.memory_budget = None
            return
        if isinstance(size, bool) or not isinstance(size, int | float | np.integer | np.floating):
            raise TypeError(f"BuildStrategy.memory_budget must be a number of bytes, not {size!r}")
        if not 0 <= size < 2**63:
            raise ValueError(f"BuildStrategy.memory_budget cannot be {size} bytes")
        self._values.memory_budget = int(size)


@explains_missing
class CompiledProgram:
    """A program together with its BuildStrategy."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        if not isinstance(program_or_graph, Program):
            raise TypeError(
                f"CompiledProgram takes a Program, not {type(program_or_graph).__name__}"
            )
        if not isinstance(build_strategy, BuildStrategy | None):
            raise TypeError(
                f"build_strategy must be a BuildStrategy, not {type(build_strategy).__name__}"
            )
        self._program = program_or_graph
        self._strategy = build_strategy


def program_and_strategy(
    program: Program | CompiledProgram | None,
) -> tuple[Program, _core.BuildStrategy | None]:
    if isinstance(program, Program):
        return program, None
    if isinstance(program, CompiledProgram):
        return program._program, None if program._strategy is None else program._strategy._values
    if program is None:
        return default_main_program(), None
    raise TypeError(f"a Program or a CompiledProgram is needed, not {type(program).__name__}")
