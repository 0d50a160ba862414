"""Penalties on large parameters. An optimizer adds their gradients to the clipped gradients."""

from __future__ import annotations

from abc import ABC, abstractmethod

from oarlock._graph.errors import number
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer(ABC):
    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = number(type(self).__name__, "coeff", coeff)

    @abstractmethod
    def _gradient(self, parameter: Variable) -> Variable:
        """The gradient of the penalty."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(WeightDecayRegularizer):
    """The penalty is `coeff * sum(abs(parameter))`."""

    def _gradient(self, parameter: Variable) -> Variable:
        above, below = (side.astype(parameter.dtype) for side in (parameter > 0, parameter < 0))
        return (above - below) * self._coeff


class L2Decay(WeightDecayRegularizer):
    """The penalty is `coeff * sum(parameter ** 2) / 2`."""

    def _gradient(self, parameter: Variable) -> Variable:
        return parameter * self._coeff


explain_missing(__name__)
