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
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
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


class MarginRankingLoss(FunctionLayer, function=F.margin_ranking_loss, inputs=3): ...


class HingeEmbeddingLoss(FunctionLayer, function=F.hinge_embedding_loss, inputs=2): ...


class CosineEmbeddingLoss(FunctionLayer, function=F.cosine_embedding_loss, inputs=3): ...


class TripletMarginLoss(FunctionLayer, function=F.triplet_margin_loss, inputs=3): ...


class TripletMarginWithDistanceLoss(
    FunctionLayer, function=F.triplet_margin_with_distance_loss, inputs=3
): ...


class SoftMarginLoss(FunctionLayer, function=F.soft_margin_loss, inputs=2): ...


class MultiLabelSoftMarginLoss(
    FunctionLayer, function=F.multi_label_soft_margin_loss, inputs=2
): ...


class MultiMarginLoss(FunctionLayer, function=F.multi_margin_loss, inputs=2): ...


class MultiLabelMarginLoss(FunctionLayer, function=F.multi_label_margin_loss, inputs=2): ...


class PoissonNLLLoss(FunctionLayer, function=F.poisson_nll_loss, inputs=2): ...


class GaussianNLLLoss(FunctionLayer, function=F.gaussian_nll_loss, inputs=3): ...
