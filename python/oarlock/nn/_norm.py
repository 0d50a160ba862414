"""Normalisation as layers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from oarlock._graph.build import as_list, axis_of, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._arguments import Extent, channel_axis, check_divisible, check_positive
from oarlock.nn._by_name import activation_named
from oarlock.nn._function_layer import FunctionLayer
from oarlock.nn._layer import Attr, Layer
from oarlock.nn._parameter import ParamAttr
from oarlock.nn.functional._norm import over_spectral_norm, power_iteration
from oarlock.nn.initializer import Constant, Normal

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
    "SpectralNorm",
]


def format_for(function: str, x: Variable, data_format: str) -> str:
    """Returns the data format for the rank of `x` that keeps the channels first or last."""
    rank = variable(function, x).ndim
    if not 2 <= rank <= 5:
        fail(ValueError, f"{function}: it takes a rank from 2 to 5, not {x}")
    space = ("", "L", "HW", "DHW")[rank - 2]
    return f"NC{space}" if channel_axis(function, data_format) == 1 else f"N{space}C"


class _Norm(Layer):
    """A scale from 1 and a bias from 0. An attr of False omits one."""

    _RANKS: tuple[int, ...] = (2, 3, 4, 5)  # The ranks that an input may have.

    def __init__(
        self,
        size: int,
        epsilon: float,
        attrs: tuple[Attr, Attr],
        dtype: DTypeLike | None = None,
        scale_name: str = "weight",
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon = size, epsilon
        scale = self.create_parameter([size], attrs[0], dtype, default_initializer=Constant(1.0))
        setattr(self, scale_name, scale)
        self.bias = self.create_parameter([size], attrs[1], dtype, is_bias=True)

    def _format_for(self, x: Variable, data_format: str) -> str:
        function = type(self).__name__
        if variable(function, x).ndim not in self._RANKS:
            fail(ValueError, f"{function}: it takes a rank in {list(self._RANKS)}, not {x}")
        return format_for(function, x, data_format)

    def extra_repr(self) -> str:
        return f"{self._num_features}, epsilon={self._epsilon}"


class LayerNorm(_Norm):
    """Over the last axes. Its weight and bias are flat."""

    def __init__(
        self,
        normalized_shape: Extent,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        row = as_list(normalized_shape)
        attrs = (elementwise_affine and weight_attr, elementwise_affine and bias and bias_attr)
        super().__init__(math.prod(row), epsilon, attrs, dtype)
        self._normalized_shape = row

    def forward(self, input: Variable) -> Variable:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class GroupNorm(_Norm):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        dtype: DTypeLike | None = None,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        check_positive("GroupNorm", num_groups=num_groups)
        check_divisible("GroupNorm", num_groups, num_channels=num_channels)
        super().__init__(
            num_channels, epsilon, (affine and weight_attr, affine and bias_attr), dtype
        )
        self._num_groups, self._num_channels = num_groups, num_channels
        self._data_format = data_format

    def forward(self, input: Variable) -> Variable:
        data_format = self._format_for(input, self._data_format)
        return F.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, data_format
        )


class _InstanceNorm(_Norm):
    """It keeps no running statistics, so `momentum` has no effect."""

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, (weight_attr, bias_attr), scale_name="scale")
        self._data_format = data_format

    def forward(self, input: Variable) -> Variable:
        return F.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._format_for(input, self._data_format),
        )


class InstanceNorm1D(_InstanceNorm):
    _RANKS = (2, 3)


class InstanceNorm2D(_InstanceNorm):
    _RANKS = (4,)


class InstanceNorm3D(_InstanceNorm):
    _RANKS = (5,)


def running_statistic_attr(name: str | None, first: float) -> ParamAttr:
    """Describes a running mean or variance, which is a parameter that is not trained."""
    return ParamAttr(name, Constant(first), trainable=False)


class _BatchNorm(_Norm):
    """`momentum` is the fraction of the old running statistics that a training run keeps."""

    def __init__(
        self,
        size: int,
        epsilon: float,
        attrs: tuple[Attr, Attr],
        dtype: DTypeLike | None,
        names: tuple[str | None, str | None],
        momentum: float,
        data_format: str,
        use_global_stats: bool | None,
    ) -> None:
        super().__init__(size, epsilon, attrs, dtype)
        self._mean = self.create_parameter([size], running_statistic_attr(names[0], 0), dtype)
        self._variance = self.create_parameter([size], running_statistic_attr(names[1], 1), dtype)
        self._momentum, self._data_format = momentum, data_format
        self._use_global_stats = use_global_stats

    def forward(self, input: Variable) -> Variable:
        return F.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            self.training,
            self._momentum,
            self._epsilon,
            self._format_for(input, self._data_format),
            self._use_global_stats,
        )


class _BatchNormOfRank(_BatchNorm):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        attrs = (weight_attr, bias_attr)
        names = (name and f"{name}_mean", name and f"{name}_variance")
        super().__init__(
            num_features, epsilon, attrs, None, names, momentum, data_format, use_global_stats
        )


class BatchNorm1D(_BatchNormOfRank):
    _RANKS = (2, 3)


class BatchNorm2D(_BatchNormOfRank):
    _RANKS = (4,)


class BatchNorm3D(_BatchNormOfRank):
    _RANKS = (5,)


class BatchNorm(_BatchNorm):
    """For any rank, and with an activation. `in_place` has no effect."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        attrs = (param_attr, bias_attr)
        names = (moving_mean_name, moving_variance_name)
        # With None, the layer's mode chooses the statistics. With False, the batch's are used.
        choice = use_global_stats or (False if trainable_statistics else None)
        super().__init__(num_channels, epsilon, attrs, dtype, names, momentum, data_layout, choice)
        self._activation = activation_named("BatchNorm", act)
        self.training = not is_test

    def forward(self, input: Variable) -> Variable:
        return self._activation(super().forward(input))


class LocalResponseNorm(FunctionLayer, function=F.local_response_norm): ...


class RMSNorm(Layer):
    """Over the last axes. Its weight has their shape."""

    def __init__(
        self,
        normalized_shape: Extent,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._normalized_shape, self._epsilon = as_list(normalized_shape), epsilon
        self.weight = self.create_parameter(
            self._normalized_shape, weight_attr, default_initializer=Constant(1.0)
        )

    def forward(self, input: Variable) -> Variable:
        return F.rms_norm(input, self._normalized_shape, self.weight, self._epsilon)

    def extra_repr(self) -> str:
        return f"{self._normalized_shape}, epsilon={self._epsilon}"


class SpectralNorm(Layer):
    """Divides the weight that it is given by an estimate of its greatest singular value.

    Every call starts from the same vectors, whereas `utils.spectral_norm` keeps improving them.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self._dim = axis_of("SpectralNorm", dim, len(weight_shape))
        self._power_iters, self._eps = power_iters, eps
        check_positive("SpectralNorm", weight_shape=min(weight_shape))
        rows, attr = weight_shape[dim], ParamAttr(initializer=Normal(), trainable=False)
        self.weight_u = self.create_parameter([rows], attr, dtype)
        self.weight_v = self.create_parameter([math.prod(weight_shape) // rows], attr, dtype)

    def forward(self, x: Variable) -> Variable:
        u, v = power_iteration(
            x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps
        )
        return over_spectral_norm(x, u, v, self._dim)
