"""Doing something in a child process, which may be killed or run out of memory."""

import json
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any


class Child:
    """Calls `work` in a fork of this process."""

    def __init__(self, work: Callable[[], object], limit_seconds: int = 300) -> None:
        self._answer, writing = os.pipe()
        self.pid = os.fork()
        if self.pid != 0:
            os.close(writing)
            return
        try:
            signal.alarm(limit_seconds)  # Ends a child that hangs, or whose parent is gone.
            os.write(writing, json.dumps(work()).encode())
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def result(self) -> Any:
        """Waits for the child, and gives what `work` returned, which must be JSON data."""
        with os.fdopen(self._answer) as pipe:
            text = pipe.read()
        if status := os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]):
            raise ChildProcessError(f"the process ended with status {status}")
        return json.loads(text)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._answer)
