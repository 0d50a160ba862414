"""Running programs."""

from __future__ import annotations

import operator
import threading
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from oarlock import _core, profiler
from oarlock._graph.backward import GRADIENT_SUFFIX, name_gradient
from oarlock._graph.dtypes import Array
from oarlock._graph.mode import mode
from oarlock._graph.program import Program
from oarlock._graph.variable import Variable
from oarlock._missing import explains_missing
from oarlock._runtime.place import CUDAPlace, Place, to_place
from oarlock._runtime.scope import Scope, global_scope, to_array
from oarlock._runtime.strategy import CompiledProgram, program_and_strategy

FetchList: TypeAlias = Sequence[Variable | str] | Variable | str | None
# A DataLoader yields a list of feeds, with one for each place.
Feed: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


_known_columns: WeakKeyDictionary[Program, tuple[int, frozenset[str]]] = WeakKeyDictionary()


def _columns(program: Program) -> frozenset[str]:
    """The inputs of shape [n, 1], as labels often are. They may be fed a vector."""
    known, version = _known_columns.get(program), program._desc.version()
    if known is None or known[0] != version:
        names = (x.name for x in program._desc.vars() if x.is_data and x.shape[1:] == [1])
        known = _known_columns[program] = version, frozenset(names)
    return known[1]


def _feeds(program: Program, feed: Feed) -> dict[str, Array]:
    if feed is None:
        return {}
    if type(feed) is not dict and not isinstance(feed, Mapping):
        if isinstance(feed, list | tuple) and len(feed) == 1 and isinstance(feed[0], Mapping):
            return _feeds(program, feed[0])
        raise TypeError(f"feed must be a dict from names to arrays, not {type(feed).__name__}")
    arrays = dict(feed)
    for name, value in feed.items():
        if not isinstance(name, str):
            raise TypeError(f"the keys of feed must be names, not {name!r}")
        if not isinstance(value, np.ndarray):
            var = program._desc.find_var(name)
            value = arrays[name] = to_array(name, value, "float32" if var is None else var.dtype)
        if value.ndim == 1 and name in _columns(program):
            arrays[name] = value[:, None]
    return arrays


def _fetches(program: Program, fetch_list: FetchList) -> list[str]:
    if fetch_list is None:
        return []
    names = []
    for item in fetch_list if isinstance(fetch_list, list | tuple) else [fetch_list]:
        if isinstance(item, Variable):
            item._attach(program)
            names.append(program._corresponding_var("fetch_list", item).name)
        elif isinstance(item, str):
            if GRADIENT_SUFFIX in item:
                name_gradient(program, item)
            names.append(item)
        elif isinstance(item, list | tuple):
            names += _fetches(program, item)
        else:
            raise TypeError(f"fetch_list takes variables and names, not {item!r}")
    return names


@explains_missing
class Executor:
    """Plans programs and runs them. Runs release the GIL; threads that share one take turns."""

    def __init__(self, place: Place | str | None = None, num_threads: int | None = None) -> None:
        mode.has_executor = True
        self.place = to_place(place)
        if num_threads is not None and operator.index(num_threads) < 1:
            raise ValueError(f"num_threads must be at least 1, not {num_threads}")
        gpu = self.place.get_device_id() if isinstance(self.place, CUDAPlace) else None
        self._executor = _core.Executor(min(num_threads or 0, 2**31 - 1), gpu)

    @property
    def num_threads(self) -> int:
        return self._executor.threads

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed = None,
        fetch_list: FetchList = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Array]:
        """Runs what the fetches and the writes to persistables need, and returns the fetches.

        A run happens whole or not at all. If it fails, no persistable has changed. It may have
        happened when KeyboardInterrupt arrives.
        """
        if use_prune:
            raise NotImplementedError("use_prune is not supported; run a clone(for_test=True)")
        source, strategy = program_and_strategy(program)
        if mode.journal is not None:
            source._note_static_use()
        scope = scope or global_scope()
        scope._loaded.resolve_collisions(source)
        return self._run(
            source, _feeds(source, feed), _fetches(source, fetch_list), strategy, scope
        )

    def _run(
        self,
        program: Program,
        feed: dict[str, Array],
        fetches: list[str],
        strategy: _core.BuildStrategy | None,
        scope: Scope,
    ) -> list[Array]:
        if program._schedules:
            for schedule in program._schedules.values():
                schedule.write(scope)
        recorder = profiler._active.recorder
        return self._executor.run(program._desc, scope._values, feed, fetches, strategy, recorder)

    def explain(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed = None,
        fetch_list: FetchList = None,
        scope: Scope | None = None,
    ) -> _core.Explanation:
        """The plan that `run` would follow, without running it."""
        source, strategy = program_and_strategy(program)
        return self._executor.explain(
            source._desc,
            (scope or global_scope())._values,
            _feeds(source, feed),
            _fetches(source, fetch_list),
            strategy,
        )

    def close(self) -> None:
        """Frees the cached plans and their memory."""
        self._executor.clear()


class _ThreadExecutor(threading.local):
    executor: Executor
    settings: tuple[Place, object] | None = None


_this_thread = _ThreadExecutor()


def thread_executor() -> Executor:
    """The executor of this thread's traces, on the default device."""
    settings = (to_place(None), _core.get_flag("FLAGS_num_threads"))
    if _this_thread.settings != settings:
        _this_thread.executor, _this_thread.settings = Executor(), settings
    return _this_thread.executor
