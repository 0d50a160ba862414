"""Distributions that wrap another."""

from __future__ import annotations

from oarlock import tensor as ops
from oarlock._graph.errors import fail
from oarlock.distribution._base import Distribution, SampleShape, Tensor, sum_last
from oarlock.distribution._gamma import outside
from oarlock.distribution._location_scale import Normal
from oarlock.distribution.transform import ExpTransform, TransformedDistribution


class Independent(Distribution):
    """`base`, with the last axes of its batch taken as part of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            fail(TypeError, f"Independent: base must be a Distribution, not {base!r}")
        batch, rank = base.batch_shape, reinterpreted_batch_rank
        if not 0 < rank <= len(batch):
            fail(ValueError, f"Independent: it cannot take {rank} axes of the batch shape {batch}")
        self._base, self._rank, self.dtype = base, rank, base.dtype
        super().__init__(batch[:-rank], (*batch[-rank:], *base.event_shape))

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: SampleShape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: SampleShape = ()) -> Tensor:
        return self._base.rsample(shape)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._rank)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._rank)


class LogNormal(TransformedDistribution):
    """`loc` and `scale` are those of its logarithm."""

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        normal = Normal(loc, scale)
        self.loc, self.scale = normal.loc, normal.scale
        super().__init__(normal, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return ops.exp(self._base.mean + self._base.variance / 2)

    @property
    def variance(self) -> Tensor:
        return ops.expm1(self._base.variance) * ops.square(self.mean)

    def entropy(self) -> Tensor:
        return self._base.entropy() + self._base.mean

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._cast(value)
        return outside(x <= 0, super().log_prob(ops.where(x <= 0, 1, x)))
