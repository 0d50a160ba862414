"""Losses as layers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from oarlock._graph.errors import count, fail
from oarlock._graph.variable import Variable
from oarlock._trace.dispatch import taking_arrays
from oarlock.nn import functional as F
from oarlock.nn._containers import LayerList, ParameterList
from oarlock.nn._function_layer import FunctionLayer
from oarlock.nn._layer import Attr, Layer
from oarlock.nn.functional._many_classes import adaptive_log_probs

__all__ = [
    "AdaptiveLogSoftmaxWithLoss",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HSigmoidLoss",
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

_log_probs = taking_arrays(adaptive_log_probs)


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


class HSigmoidLoss(Layer):
    """`hsigmoid_loss` with its parameters. With `is_custom`, `num_classes` counts inner nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_classes = count("HSigmoidLoss", "num_classes", num_classes, 1 if is_custom else 2)
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Variable,
        label: Variable,
        path_table: Variable | None = None,
        path_code: Variable | None = None,
    ) -> Variable:
        return F.hsigmoid_loss(
            input, label, self._num_classes, self.weight, self.bias, path_table, path_code
        )


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax that gives rarer classes fewer weights: Grave and others, 2017.

    The classes are sorted by falling frequency, and `cutoffs` has the start of each cluster of rare
    ones. Each cluster sees the input through `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        function = type(self).__name__
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs = [*cutoffs, n_classes]
        frequent, *clusters = (end - start for start, end in pairwise([0, *self.cutoffs]))
        if not clusters or min(frequent, *clusters) < 1:
            fail(ValueError, f"{function}: cutoffs must rise from 1 to {n_classes - 1} at most")
        head_size = frequent + len(clusters)
        self.head_weight = self.create_parameter([in_features, head_size], weight_attr)
        self.head_bias = self.create_parameter([head_size], head_bias and bias_attr, is_bias=True)
        self.tail_weights = LayerList()
        for depth, size in enumerate(clusters, 1):
            width = count(function, "a cluster's width", int(in_features // div_value**depth))
            shapes = [in_features, width], [width, size]
            self.tail_weights.append(
                ParameterList([self.create_parameter(shape, weight_attr) for shape in shapes])
            )

    def _tails(self) -> list[list[Variable]]:
        return [tail.parameters() for tail in self.tail_weights]

    def forward(self, input: Variable, label: Variable) -> tuple[Variable, Variable]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self._tails(), self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Variable) -> Variable:
        return _log_probs(input, self.head_weight, self._tails(), self.head_bias)

    def predict(self, input: Variable) -> Variable:
        return self.log_prob(input).argmax(-1)
