"""Times each instruction of the runs that this thread makes, by executors and native predictors.

with oarlock.profiler.Profiler() as profile:
    exe.run(program, feed=batch, fetch_list=[loss])
profile.summary()
profile.export("trace.json")
"""

from __future__ import annotations

import os
import threading

from oarlock import _core, _missing

__all__ = ["Profiler"]


class _Active(threading.local):
    recorder: _core.Profiler | None = None


_active = _Active()


class Profiler:
    def __init__(self) -> None:
        self._recorder = _core.Profiler()

    def start(self) -> None:
        if _active.recorder is not None:
            raise RuntimeError("this thread is already being profiled")
        _active.recorder = self._recorder

    def stop(self) -> None:
        if _active.recorder is self._recorder:
            _active.recorder = None

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def rows(self) -> list[_core.ProfileRow]:
        """The totals of each instruction, in program order."""
        return self._recorder.rows()

    @property
    def events(self) -> list[_core.ProfileEvent]:
        """Each run of an instruction, in order of their start."""
        return self._recorder.events()

    def __str__(self) -> str:
        return self._recorder.table()

    def summary(self) -> None:
        """Prints the time by kernel, by instruction and by source line."""
        print(self)

    def export(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Writes a Chrome trace, with a lane for each thread."""
        if format != "json":
            raise NotImplementedError(f"the only format is 'json', not {format!r}")
        with open(path, "w", encoding="utf-8") as file:
            file.write(self._recorder.chrome_trace())


_missing.explain_missing(__name__)
