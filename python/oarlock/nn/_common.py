"""Linear maps, embeddings, dropout and other small layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from oarlock._graph.errors import unsupported
from oarlock._graph.variable import Variable
from oarlock._ops.manipulation import flatten
from oarlock._ops.rearrange import unflatten
from oarlock.nn import functional as F
from oarlock.nn._arguments import check_positive
from oarlock.nn._function_layer import FunctionLayer
from oarlock.nn._layer import Attr, Layer

__all__ = [
    "AlphaDropout",
    "Bilinear",
    "CosineSimilarity",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "FeatureAlphaDropout",
    "Flatten",
    "Identity",
    "Linear",
    "PairwiseDistance",
    "Unflatten",
]


class Identity(Layer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """Its weight is [in_features, out_features]. `bias_attr=False` omits the bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Variable) -> Variable:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}".format(*self.weight.shape)


class Embedding(Layer):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        unsupported(
            "Embedding", max_norm=max_norm is not None, scale_grad_by_freq=scale_grad_by_freq
        )
        check_positive("Embedding", num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = self._padding_idx = padding_idx
        self._sparse = sparse
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr, dtype)

    def forward(self, x: Variable) -> Variable:
        return F.embedding(x, self.weight, self.padding_idx, sparse=self._sparse)

    def extra_repr(self) -> str:
        return "{}, {}".format(*self.weight.shape)


class Flatten(FunctionLayer, function=flatten):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__(start_axis, stop_axis)


class Dropout(Layer):
    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        unsupported("Dropout", inplace=bool(inplace))
        self.p, self.axis, self.mode = p, axis, mode

    def forward(self, input: Variable) -> Variable:
        return F.dropout(input, self.p, self.axis, self.training and self.p != 0, mode=self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode}"


class Dropout2D(FunctionLayer, function=F.dropout2d): ...


class Dropout3D(FunctionLayer, function=F.dropout3d): ...


class CosineSimilarity(FunctionLayer, function=F.cosine_similarity, inputs=2): ...


class AlphaDropout(FunctionLayer, function=F.alpha_dropout): ...


class FeatureAlphaDropout(FunctionLayer, function=F.feature_alpha_dropout): ...


class PairwiseDistance(FunctionLayer, function=F.pairwise_distance, inputs=2): ...


class Unflatten(FunctionLayer, function=unflatten): ...


class Bilinear(Layer):
    """Its weight is [out_features, in1_features, in2_features], and its bias [1, out_features]."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Variable, x2: Variable) -> Variable:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in1_features={1}, in2_features={2}, out_features={0}".format(*self.weight.shape)
