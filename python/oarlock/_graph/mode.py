"""What a tensor function does outside every guard and trace: append an op, or give a value.

A static script and a script that computes with values can begin with the same lines:

    y = net(paddle.to_tensor(x))
    y.numpy()                 # wants a value
    sgd.minimize(y.mean())    # or wants the ops in the default program

So a process starts by appending ops to the default programs, and keeps a journal. The first sign
that only a static script gives, such as `static.data`, discards the journal. The first call that
needs a value replays it (_trace/values.py), and from then on functions give values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from oarlock import _core

# A change to a scope. Calling it undoes the change, and returns a function that makes it again.
Change = Callable[[], Callable[[], None]]


class Entry(NamedTuple):
    """A point between two calls: the ids of the next ops, and any change that was made there."""

    main: int
    startup: int
    change: Change | None


class Journal:
    """The order of the ops in the default programs and of the changes to the scope."""

    def __init__(self, main: _core.Program, startup: _core.Program) -> None:
        self.main, self.startup = main, startup
        self.entries = [Entry(0, 0, None)]
        self._changed: set[str] = set()  # Since the last op.
        self.open_calls = 0  # Those of tensor functions and layers that have not returned.
        self.calls = 0  # Weighted; see _trace/dispatch.py.
        self.next_check = 256

    def mark(self) -> None:
        """Ends the ops of one call."""
        entry = Entry(self.main.next_op_id(), self.startup.next_op_id(), None)
        if entry[:2] != self.entries[-1][:2]:
            self.entries.append(entry)
            self._changed.clear()

    def first_changes(self, names: list[str]) -> list[str]:
        """Those names that the ops so far may use, and that have not changed since the last op."""
        self.mark()
        new = [
            name
            for name in names
            if name not in self._changed
            and (self.main.find_var(name) or self.startup.find_var(name))
        ]
        self._changed.update(new)
        return new

    def add(self, change: Change) -> None:
        self.mark()
        self.entries.append(self.entries[-1]._replace(change=change))


class _Mode:
    gives_values = False
    journal: Journal | None = None  # Set until the script has shown which kind it is.
    has_executor = False
    is_static_by_request = False  # From `enable_static` until `disable_static`.


mode = _Mode()


def choose_programs() -> None:
    """Notes that the script builds the default programs in order to run them."""
    mode.gives_values, mode.journal = False, None


def may_give_values() -> bool:
    """Whether the script computes with values, or may yet turn out to."""
    return mode.gives_values or (mode.journal is not None and not mode.has_executor)
