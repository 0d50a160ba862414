"""Creates the parameters for `fc`, `conv2d` and the other functions of `static.nn`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from oarlock._graph import unique_name
from oarlock._graph.build import as_list, axis_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn._arguments import channel_axis
from oarlock.nn._by_name import activation_named
from oarlock.nn._parameter import ParamAttrLike, make_parameter
from oarlock.nn.functional import leaky_relu
from oarlock.nn.initializer import Constant, Initializer


class ParameterFactory:
    """Serves one call of such a function. Its parameters get its name and the type of `x`."""

    def __init__(
        self, function: str, x: Variable, name: str | None, act: str | None = None
    ) -> None:
        self._function, self._x = function, variable(function, x)
        self._name = name or unique_name.generate(function)
        self.activate = activation_named(function, act)
        if act == "leaky_relu":  # Paddle's operator has another default than its function.
            self.activate = partial(leaky_relu, negative_slope=0.02)

    def trailing_sizes(self, axis: int) -> tuple[int, ...]:
        """Returns the sizes of `x` from this axis on, which must be known."""
        trailing_sizes = self._x.shape[axis_of(self._function, axis, self._x.ndim) :]
        if -1 in trailing_sizes:
            fail(
                ValueError,
                f"{self._function}: the sizes of {self._x} from axis {axis} on must be known",
            )
        return trailing_sizes

    def channels(self, data_format: str) -> int:
        axis = channel_axis(self._function, data_format)
        if self._x.ndim < 2 or self._x.shape[axis] < 0:
            fail(ValueError, f"{self._function}: the number of channels of {self._x} must be known")
        return self._x.shape[axis]

    def weight(self, shape: Sequence[int], attr: ParamAttrLike, default: Initializer) -> Variable:
        return make_parameter(shape, self._x.dtype, attr, f"{self._name}.w", default)

    def scale(self, size: int, attr: ParamAttrLike) -> Variable | None:
        """Creates a parameter of ones, or returns None if `attr` is False."""
        return None if attr is False else self.weight([size], attr, Constant(1.0))

    def bias(self, size: int | Sequence[int], attr: ParamAttrLike) -> Variable | None:
        """Creates a parameter of zeros, or returns None if `attr` is False."""
        if attr is False:
            return None
        return make_parameter(as_list(size), self._x.dtype, attr, f"{self._name}.b", Constant())
