"""Layers that are a function of `nn.functional` with its settings fixed."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from oarlock._graph.errors import add_source_line
from oarlock.nn._layer import Layer


class FunctionLayer(Layer):
    """`class Softmax(FunctionLayer, function=F.softmax)` makes Softmax(axis)(x) F.softmax(x, axis).

    A call takes the function's first `inputs` arguments, and the constructor takes the others, with
    the same defaults. Those become attributes. `training` comes from the layer's mode.
    """

    _function: ClassVar[Callable[..., Any]]
    _has_mode: ClassVar[bool]
    _signature: ClassVar[inspect.Signature]  # Of the settings.

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, inputs: int = 1) -> None:
        super().__init_subclass__()
        if function is None:
            return
        arguments = inspect.signature(function).parameters
        settings = [item for item in list(arguments.values())[inputs:] if item.name != "training"]
        cls._function = staticmethod(function)
        cls._has_mode = "training" in arguments
        cls._signature = inspect.Signature(settings)
        cls.__doc__ = f"`{function.__name__}` as a layer, which takes its other arguments."

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        with add_source_line(f"{type(self).__name__}: "):
            settings = self._signature.bind(*args, **kwargs)
        self._given = tuple(settings.arguments)
        settings.apply_defaults()
        for name, value in settings.arguments.items():
            setattr(self, name, value)

    def forward(self, *inputs: Any, **named_inputs: Any) -> Any:
        mode = {"training": self.training} if self._has_mode else {}
        settings = {name: getattr(self, name) for name in self._signature.parameters}
        return type(self)._function(*inputs, **settings | named_inputs, **mode)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._given)
