"""The description of an input."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.build import as_list, integer, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable


class InputSpec:
    """A shape, a type and a name, as `data` takes them. A size of None becomes -1."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            fail(TypeError, f"InputSpec: the shape must be a list or a tuple, not {shape!r}")
        self.shape = tuple(-1 if size is None else integer("InputSpec", size) for size in shape)
        self.dtype = dtypes.resolve(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Variable, name: str | None = None) -> InputSpec:
        return cls(variable("InputSpec", tensor).shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: dtypes.Array, name: str | None = None) -> InputSpec:
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Gains a first axis, in place."""
        sizes = as_list(batch_size)
        if len(sizes) != 1:
            fail(ValueError, f"InputSpec: batch_size must be one size, not {batch_size}")
        self.shape = (integer("InputSpec", sizes[0]), *self.shape)
        return self

    def unbatch(self) -> InputSpec:
        """Loses its first axis, in place."""
        if not self.shape:
            fail(ValueError, "InputSpec: a 0-d input has no batch axis")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"
