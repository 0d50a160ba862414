"""Entropy and divergence from the gradient of a log normalizer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock import func
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock._trace.dispatch import taking_arrays
from oarlock.distribution._base import Distribution, Tensor, register_kl, sum_last


@taking_arrays
def _tangent(
    function: Callable[..., Any], start: Sequence[Variable], end: Sequence[Variable]
) -> Tensor:
    """The value at `end` of the plane that touches the function at `start`."""
    value = function(*start)
    slopes = func.grad(lambda point: function(*point).sum())(list(start))
    return value + sum(
        sum_last(slope * (b - a), a.ndim - value.ndim)
        for slope, a, b in zip(slopes, start, end, strict=True)
    )


class ExponentialFamily(Distribution):
    """A density `exp(<t(x), theta> - F(theta) + k(x))`.

    A subclass gets its entropy and its divergence by defining `_natural_parameters` (theta, each
    with the whole batch shape), `_log_normalizer` (F) and `_mean_carrier_measure` (the mean of k).
    """

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return self._lacks("_natural_parameters")  # type: ignore[no-any-return]

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Tensor:
        return self._lacks("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        theta = self._natural_parameters
        return (
            _tangent(self._log_normalizer, theta, [x * 0 for x in theta])
            - self._mean_carrier_measure
        )


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman_divergence(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        names = f"{type(p).__name__} and {type(q).__name__}"
        fail(NotImplementedError, f"kl_divergence: there is no rule for {names}")
    end = q._natural_parameters
    return q._log_normalizer(*end) - _tangent(p._log_normalizer, p._natural_parameters, end)
