"""The public names that tell values from variables, and that choose between them."""

from __future__ import annotations

from abc import ABC
from typing import Any

from oarlock._graph.mode import choose_programs, may_give_values, mode
from oarlock._graph.program import is_guarded
from oarlock._graph.variable import Variable
from oarlock._trace.array import TensorArray
from oarlock._trace.methods import to_tensor
from oarlock._trace.values import choose_values

__all__ = ["Tensor", "disable_static", "enable_static", "in_dynamic_mode", "is_tensor"]


class Tensor(ABC):  # noqa: B024
    """For annotations and `isinstance`: a variable, or the value that a call has given."""

    def __new__(cls, value: Any) -> Any:
        return to_tensor(value)


Tensor.register(Variable)
Tensor.register(TensorArray)


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def enable_static() -> None:
    """Makes functions append ops to the default program, until `disable_static`."""
    mode.is_static_by_request = True
    choose_programs()


def disable_static() -> None:
    """Makes functions give values, as they do once any value has been read."""
    mode.is_static_by_request = False
    choose_values()


def in_dynamic_mode() -> bool:
    """Whether a function that is called here gives a value."""
    return may_give_values() and not is_guarded()
