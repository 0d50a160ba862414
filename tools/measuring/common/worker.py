"""A step that is timed in a process of its own, so that frameworks share no threads or heap.

`python -m measuring.common.worker MODULE OPTIONS` calls the module's `make_step` with the JSON
options, and reports the loss and the time of the first step. Then it answers each line of its
input. For a number, it runs steps for that many seconds and gives their times. For "resident", it
gives the peak resident memory of one step.
"""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from measuring.common import resident
from measuring.common.environment import python_path
from measuring.common.timing import sample


class WorkerError(RuntimeError):
    """The process ended. The message is the last line that it printed."""


class Worker:
    """Starts the process, and waits for its first step. `close` ends it."""

    def __init__(
        self, python: str, module: str, variables: dict[str, str] | None = None, /, **options: Any
    ) -> None:
        """`module` is named within this package. `variables` are added to the environment."""
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        path = python_path()
        self._process = subprocess.Popen(
            [python, "-m", "measuring.common.worker", module, json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"} | (variables or {}),
            text=True,
        )
        try:
            first = self._answer()
        except BaseException:
            self.close()
            raise
        self.first_loss: float = first["loss"]
        self.first_ms: float = first["ms"]

    def sample(self, seconds: float) -> list[float]:
        """Calls `timing.sample` in the process."""
        times: list[float] = self._ask(seconds)
        return times

    def resident_peak(self) -> int:
        """Calls `resident.peak_bytes` in the process."""
        return int(self._ask("resident"))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def _ask(self, request: float | str) -> Any:
        with contextlib.suppress(BrokenPipeError):  # Then there is no answer either.
            print(request, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        self._log.seek(0)
        raise WorkerError(self._log.read().strip().rpartition("\n")[2] or f"exit status {status}")


def _serve(module: str, options: str) -> None:
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # What a framework prints must not mix with the answers.
        step = importlib.import_module(f"measuring.{module}").make_step(**json.loads(options))
        start = time.perf_counter()
        loss = step()
        first_ms = 1e3 * (time.perf_counter() - start)
        print(json.dumps({"loss": loss, "ms": first_ms}), file=answers)
        for line in sys.stdin:
            answer = (
                resident.peak_bytes(step) if line == "resident\n" else sample(step, float(line))
            )
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
