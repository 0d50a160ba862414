"""Losses as layers."""

from __future__ import annotations

from typing import Any

from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._function_layer import FunctionLayer

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "SmoothL1Loss",
]


class CrossEntropyLoss(FunctionLayer, function=F.cross_entropy, inputs=2): ...


class NLLLoss(FunctionLayer, function=F.nll_loss, inputs=2): ...


class MSELoss(FunctionLayer, function=F.mse_loss, inputs=2): ...


class L1Loss(FunctionLayer, function=F.l1_loss, inputs=2): ...


class SmoothL1Loss(FunctionLayer, function=F.smooth_l1_loss, inputs=2): ...


class KLDivLoss(FunctionLayer, function=F.kl_div, inputs=2): ...


class BCELoss(FunctionLayer, function=F.binary_cross_entropy, inputs=2): ...


class BCEWithLogitsLoss(FunctionLayer, function=F.binary_cross_entropy_with_logits, inputs=2): ...


class CTCLoss(FunctionLayer, function=F.ctc_loss, inputs=4):
    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(blank, reduction, zero_infinity=zero_infinity)

    def forward(
        self,
        log_probs: Variable,
        labels: Variable,
        input_lengths: Variable,
        label_lengths: Variable,
        norm_by_times: bool = False,
    ) -> Any:
        return super().forward(
            log_probs, labels, input_lengths, label_lengths, norm_by_times=norm_by_times
        )
