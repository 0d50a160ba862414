"""What all distributions share.

They are written with the public tensor functions, so they append ops in a program or a trace, and
give values elsewhere. A distribution keeps its parameters as they were given and derives the rest
at each call. So one that is built from weights follows their training.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from oarlock import tensor as ops
from oarlock._graph import dtypes
from oarlock._graph.dtypes import finfo
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._trace.array import TensorArray

Tensor: TypeAlias = Any  # A variable or a value. An argument may also be a number or a list.
SampleShape: TypeAlias = Sequence[Any]
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def to_float(x: Tensor, dtype: str) -> Tensor:
    if isinstance(x, Variable | TensorArray):
        return x if dtypes.resolve(x.dtype) == dtype else ops.cast(cast(Variable, x), dtype)
    if isinstance(x, list | tuple) and any(isinstance(each, Variable) for each in x):
        return ops.stack([to_float(each, dtype) for each in x])
    return ops.to_tensor(x, dtype)


def float_type(*given: Tensor) -> str:
    """The widest float type of the tensors and arrays, or else the default."""
    types = {dtypes.resolve(x.dtype) for x in given if isinstance(x, Variable | np.ndarray)}
    return max(types & {"float32", "float64"}, default=dtypes.get_default_dtype())


def repeated(x: Tensor, shape: SampleShape) -> Tensor:
    """`x` with the axes of a sample before its own."""
    return x + ops.zeros([*shape, *[1] * x.ndim], x.dtype) if len(shape) else x


def units(like: Tensor) -> Tensor:
    """Uniform numbers strictly between 0 and 1."""
    return ops.clip(ops.rand_like(like), finfo(like.dtype).eps / 4)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(y)`, where 0 * log(0) is 0."""
    return ops.multiply(x, ops.log(ops.where((x == 0) & (y == 0), 1, y)))


def xlog1my(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(1 - y)`, where 0 * log(0) is 0."""
    return ops.multiply(x, ops.log1p(-ops.where((x == 0) & (y == 1), 0, y)))


def sum_last(x: Tensor, count: int) -> Tensor:
    return ops.sum(x, list(range(-count, 0))) if count > 0 else x


class Distribution:
    """A batch of distributions, of the shape `batch_shape`, over tensors of `event_shape`."""

    dtype: str | None = None

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    def _keep(self, event_rank: int = 0, **parameters: Tensor) -> None:
        """Makes the parameters attributes, of one float type, and takes the shapes from them."""
        owner = type(self).__name__
        self.dtype, self._names = float_type(*parameters.values()), list(parameters)
        for name, x in parameters.items():
            if name in _POSITIVE and _is_plain(x) and not np.all(np.asarray(x) >= 0):
                fail(ValueError, f"{owner}: {name} cannot be negative or NaN, but it is {x}")
            if name == "probs" and not event_rank and _is_plain(x) and np.any(np.asarray(x) > 1):
                fail(ValueError, f"{owner}: probs cannot be above 1, but it is {x}")
            setattr(self, name, to_float(x, self.dtype))
        shapes = [list(getattr(self, name).shape) for name in parameters]
        shape = functools.reduce(ops.broadcast_shape, shapes)
        if len(shape) < event_rank:
            fail(ValueError, f"{owner}: {self._names[0]} needs at least one axis")
        split = len(shape) - event_rank
        Distribution.__init__(self, shape[:split], shape[split:])

    def _parameters(self) -> list[Tensor]:
        """Those given to `_keep`, in that order and broadcast to one shape."""
        kept = [getattr(self, name) for name in self._names]
        return list(ops.broadcast_tensors(kept)) if len(kept) > 1 else [ops.assign(kept[0])]

    def _cast(self, value: Tensor) -> Tensor:
        return to_float(value, self.dtype or float_type(value))

    def _lacks(self, member: str) -> Tensor:
        fail(NotImplementedError, f"{type(self).__name__} has no {member}")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        return self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        return self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return ops.sqrt(self.variance)

    def sample(self, shape: SampleShape = ()) -> Tensor:
        """Draws a tensor of `shape + batch_shape + event_shape`. No gradient passes through it."""
        return self.rsample(shape).detach()

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        """A sample through which gradients reach the parameters."""
        return self._lacks("rsample")

    def entropy(self) -> Tensor:
        return self._lacks("entropy")

    def log_prob(self, value: Tensor) -> Tensor:
        return self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        return ops.exp(self.log_prob(value))

    def probs(self, value: Tensor) -> Tensor:
        return self.prob(value)

    def kl_divergence(self, other: Distribution) -> Tensor:
        return kl_divergence(self, other)


_POSITIVE = frozenset(
    ["alpha", "beta", "concentration", "df", "probs", "rate", "scale", "total_count"]
)


def _is_plain(x: Tensor) -> bool:
    """Whether its elements are known now, and stay the same at every call of a traced function."""
    if type(x) in (list, tuple):
        return all(map(_is_plain, x))
    return type(x) in (int, float, np.ndarray)


_divergences: dict[tuple[type, type], Callable[..., Tensor]] = {}


def register_kl(cls_p: type, cls_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that makes a function the divergence for these classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        fail(TypeError, "register_kl: both classes must be subclasses of Distribution")

    def register(rule: _Rule) -> _Rule:
        _divergences[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the rule of the nearest base class of `p`, and then of `q`."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if rule := _divergences.get((first, second)):
                return rule(p, q)
    fail(
        NotImplementedError,
        f"kl_divergence: there is no rule for {type(p).__name__} and {type(q).__name__}. "
        "Add one with register_kl",
    )
