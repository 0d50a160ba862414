"""Functions of a random variable, each with its inverse and its Jacobian's determinant."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock import tensor as ops
from oarlock._graph.errors import fail
from oarlock.distribution._base import (
    Distribution,
    SampleShape,
    Tensor,
    float_type,
    sum_last,
    to_float,
)
from oarlock.nn import functional

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ChainTransform",
    "ExpTransform",
    "IndependentTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
]


class Transform:
    """A subclass defines `_forward`, `_inverse`, and one of the two `_*_log_det_jacobian`."""

    _is_injective = True
    _ranks = (0, 0)  # How many last axes make one event, before and after.

    def __call__(self, input: Any) -> Any:
        """Transforms a tensor or a distribution. Another transform is applied after this one."""
        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        if isinstance(input, Transform):
            return ChainTransform([self, input])
        return self.forward(input)

    def _checked(self, x: Tensor, side: int) -> Tensor:
        x = to_float(x, float_type(x))
        if x.ndim < self._ranks[side]:
            least = self._ranks[side]
            fail(ValueError, f"{type(self).__name__}: it needs {least} axes, but got {x.ndim}")
        return x

    def _member(self, name: str) -> Any:
        if not hasattr(self, f"_{name}"):
            fail(NotImplementedError, f"{type(self).__name__} has no {name}")
        return getattr(self, f"_{name}")

    def forward(self, x: Tensor) -> Tensor:
        return self._member("forward")(self._checked(x, 0))

    def inverse(self, y: Tensor) -> Tensor:
        return self._member("inverse")(self._checked(y, 1))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if not self._is_injective:
            fail(NotImplementedError, f"{type(self).__name__}: it is not one to one")
        if hasattr(self, "_inverse_log_det_jacobian"):
            return -self._inverse_log_det_jacobian(self.forward(x))
        return self._member("forward_log_det_jacobian")(self._checked(x, 0))

    def inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        if hasattr(self, "_inverse_log_det_jacobian"):
            return self._inverse_log_det_jacobian(self._checked(y, 1))
        return -self.forward_log_det_jacobian(self.inverse(y))

    def forward_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._forward_shape(list(shape)))

    def inverse_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._inverse_shape(list(shape)))

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        return shape

    def _inverse_shape(self, shape: list[int]) -> Sequence[int]:
        return shape


def _transforms(owner: str, given: Sequence[Transform]) -> list[Transform]:
    if not isinstance(given, Sequence) or not all(isinstance(t, Transform) for t in given):
        fail(TypeError, f"{owner}: it takes a sequence of Transform, not {given!r}")
    return list(given)


class AbsTransform(Transform):
    """Its inverse gives both of the numbers that have this absolute value."""

    _is_injective = False

    def _forward(self, x: Tensor) -> Tensor:
        return ops.abs(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        zero = ops.zeros([], y.dtype)
        return zero, zero


class AffineTransform(Transform):
    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self.loc, self.scale = (to_float(x, float_type(loc, scale)) for x in (loc, scale))

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log(ops.abs(self.scale)) + ops.zeros_like(x + self.loc)

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        return ops.broadcast_shape(ops.broadcast_shape(shape, self.loc.shape), self.scale.shape)

    _inverse_shape = _forward_shape


class PowerTransform(Transform):
    def __init__(self, power: Tensor) -> None:
        self.power = to_float(power, float_type(power))

    def _forward(self, x: Tensor) -> Tensor:
        return ops.pow(x, self.power)

    def _inverse(self, y: Tensor) -> Tensor:
        return ops.pow(y, 1 / ops.cast(self.power, y.dtype))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.log(ops.abs(self.power * ops.pow(x, self.power - 1)))

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        return ops.broadcast_shape(shape, self.power.shape)

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    _forward, _inverse = staticmethod(ops.exp), staticmethod(ops.log)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class SigmoidTransform(Transform):
    _forward, _inverse = staticmethod(ops.sigmoid), staticmethod(ops.logit)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return functional.log_sigmoid(x) + functional.log_sigmoid(-x)


class TanhTransform(Transform):
    _forward, _inverse = staticmethod(ops.tanh), staticmethod(ops.atanh)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return math.log(4) + functional.log_sigmoid(2 * x) + functional.log_sigmoid(-2 * x)


class SoftmaxTransform(Transform):
    _is_injective, _ranks = False, (1, 1)
    _inverse = staticmethod(ops.log)

    def _forward(self, x: Tensor) -> Tensor:
        return ops.softmax(x, -1)


class StickBreakingTransform(Transform):
    """From K numbers to K + 1 shares of 1. Each number breaks a piece off what remains."""

    _ranks = (1, 1)

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """log K, ..., log 1, with which zeros give equal shares."""
        return ops.log(ops.flip(ops.cumsum(ops.ones_like(x), -1), [-1]))

    def _log_shares(self, x: Tensor) -> Tensor:
        z = x - self._offsets(x)
        zero = ops.zeros_like(x[..., :1])
        remains = ops.concat([zero, ops.cumsum(functional.log_sigmoid(-z), -1)], -1)
        return remains + ops.concat([functional.log_sigmoid(z), zero], -1)

    def _forward(self, x: Tensor) -> Tensor:
        return ops.exp(self._log_shares(x))

    def _inverse(self, y: Tensor) -> Tensor:
        remains = ops.flip(ops.cumsum(ops.flip(y[..., 1:], [-1]), -1), [-1])
        return ops.log(y[..., :-1]) - ops.log(remains) + self._offsets(remains)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return ops.sum(self._log_shares(x), -1)

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        return [*shape[:-1], shape[-1] + (shape[-1] >= 0)]

    def _inverse_shape(self, shape: list[int]) -> Sequence[int]:
        return [*shape[:-1], shape[-1] - (shape[-1] >= 0)]


class ReshapeTransform(Transform):
    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            shapes = f"{self.in_event_shape} and {self.out_event_shape}"
            fail(ValueError, f"ReshapeTransform: the sizes of {shapes} differ")
        self._ranks = (len(in_event_shape), len(out_event_shape))

    @staticmethod
    def _replaced(shape: Sequence[int], old: Sequence[int], new: Sequence[int]) -> list[int]:
        split = len(shape) - len(old)
        if split < 0 or any(a not in (b, -1) for a, b in zip(shape[split:], old, strict=True)):
            fail(ValueError, f"ReshapeTransform: the shape {list(shape)} does not end in {old}")
        return [*shape[:split], *new]

    def _reshaped(self, x: Tensor, old: Sequence[int], new: Sequence[int]) -> Tensor:
        batch_rank = len(self._replaced(x.shape, old, ()))
        return ops.reshape(x, [0] * batch_rank + list(new))

    def _forward(self, x: Tensor) -> Tensor:
        return self._reshaped(x, self.in_event_shape, self.out_event_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._reshaped(y, self.out_event_shape, self.in_event_shape)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return sum_last(ops.zeros_like(x), self._ranks[0])

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        return self._replaced(shape, self.in_event_shape, self.out_event_shape)

    def _inverse_shape(self, shape: list[int]) -> Sequence[int]:
        return self._replaced(shape, self.out_event_shape, self.in_event_shape)


class ChainTransform(Transform):
    """Applies the transforms in order."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = _transforms(type(self).__name__, transforms)
        self._is_injective = all(t._is_injective for t in self.transforms)
        before = after = 0
        for needs, gives in (t._ranks for t in self.transforms):
            before, after = before + max(needs - after, 0), max(after - needs, 0) + gives
        self._ranks = (before, after)

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            y = transform.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        rank = self._ranks[0]
        total = sum_last(ops.zeros_like(x), rank)
        for transform in self.transforms:
            needs, gives = transform._ranks
            total = total + sum_last(transform.forward_log_det_jacobian(x), rank - needs)
            x, rank = transform.forward(x), rank - needs + gives
        return total

    def _forward_shape(self, shape: list[int]) -> Sequence[int]:
        for transform in self.transforms:
            shape = list(transform.forward_shape(shape))
        return shape

    def _inverse_shape(self, shape: list[int]) -> Sequence[int]:
        for transform in reversed(self.transforms):
            shape = list(transform.inverse_shape(shape))
        return shape


class IndependentTransform(ChainTransform):
    """`base`, with more of the last axes taken as one event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        if reinterpreted_batch_rank < 1:
            fail(ValueError, "IndependentTransform: reinterpreted_batch_rank must be at least 1")
        super().__init__([base])
        needs, gives = base._ranks
        self._ranks = (needs + reinterpreted_batch_rank, gives + reinterpreted_batch_rank)


class StackTransform(Transform):
    """Applies one transform to each slice along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        self.transforms, self.axis = _transforms("StackTransform", transforms), axis
        self._is_injective = all(t._is_injective for t in self.transforms)

    def _each(self, method: str, x: Tensor) -> Tensor:
        count = len(self.transforms)
        if x.shape[self.axis] not in (count, -1):
            fail(ValueError, f"StackTransform: axis {self.axis} of {x.shape} is not {count} long")
        slices = zip(self.transforms, ops.split(x, count, self.axis), strict=True)
        results = [getattr(t, method)(ops.squeeze(part, self.axis)) for t, part in slices]
        return ops.stack(results, self.axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each("forward", x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each("inverse", y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._each("forward_log_det_jacobian", x)


class TransformedDistribution(Distribution):
    """The distribution of a sample of `base`, after the transforms in order."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            fail(TypeError, f"TransformedDistribution: base must be a Distribution, not {base!r}")
        self._base, self._chain, self.dtype = base, ChainTransform(transforms), base.dtype
        self.transforms = self._chain.transforms
        shape = (*base.batch_shape, *base.event_shape)
        needs, gives = self._chain._ranks
        if len(shape) < needs:
            fail(ValueError, f"TransformedDistribution: it needs {needs} axes, but has {shape}")
        shape = self._chain.forward_shape(shape)
        split = len(shape) - gives - max(len(base.event_shape) - needs, 0)
        super().__init__(shape[:split], shape[split:])

    def sample(self, shape: SampleShape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape)).detach()

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        if not self._chain._is_injective:
            fail(NotImplementedError, "log_prob: one of the transforms is not one to one")
        x = self._chain.inverse(self._cast(value))
        extra = len(self._base.event_shape) - self._chain._ranks[0]
        log_det = sum_last(self._chain.forward_log_det_jacobian(x), extra)
        return sum_last(self._base.log_prob(x), -extra) - log_det
