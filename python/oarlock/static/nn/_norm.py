"""Normalisation that creates its scale and bias."""

from __future__ import annotations

import math

from oarlock._graph.variable import Variable
from oarlock.nn import functional as F
from oarlock.nn._norm import SpectralNorm, format_for, running_statistic_attr
from oarlock.nn._parameter import ParamAttrLike
from oarlock.nn.initializer import Constant
from oarlock.static.nn._parameters import ParameterFactory

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "spectral_norm"]


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    factory = ParameterFactory("layer_norm", input, name, act)
    trailing_sizes = factory.trailing_sizes(begin_norm_axis)
    weight = factory.scale(math.prod(trailing_sizes), param_attr if scale else False)
    bias = factory.bias(math.prod(trailing_sizes), bias_attr if shift else False)
    return factory.activate(F.layer_norm(input, trailing_sizes, weight, bias, epsilon))


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    """`momentum` is the fraction of the old statistics to keep. `in_place` has no effect."""
    factory = ParameterFactory("batch_norm", input, name, act)
    size, data_format = factory.channels(data_layout), format_for("batch_norm", input, data_layout)
    weight, bias = factory.scale(size, param_attr), factory.bias(size, bias_attr)
    mean = factory.weight([size], running_statistic_attr(moving_mean_name, 0), Constant())
    variance = factory.weight([size], running_statistic_attr(moving_variance_name, 1), Constant())
    training = not (is_test or use_global_stats)
    return factory.activate(
        F.batch_norm(input, mean, variance, weight, bias, training, momentum, epsilon, data_format)
    )


def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """As in Paddle, it has a scale only if `param_attr` is given, and a bias if `bias_attr` is."""
    factory = ParameterFactory("group_norm", input, name, act)
    size, data_format = factory.channels(data_layout), format_for("group_norm", input, data_layout)
    weight, bias = factory.scale(size, param_attr or False), factory.bias(size, bias_attr or False)
    return factory.activate(F.group_norm(input, groups, epsilon, weight, bias, data_format))


def instance_norm(
    input: Variable,
    epsilon: float = 1e-5,
    param_attr: ParamAttrLike = None,
    bias_attr: ParamAttrLike = None,
    name: str | None = None,
) -> Variable:
    """As in Paddle, it has a scale and a bias only if both attrs are given."""
    factory = ParameterFactory("instance_norm", input, name)
    size, data_format = factory.channels("NCHW"), format_for("instance_norm", input, "NCHW")
    if not (param_attr and bias_attr):
        param_attr = bias_attr = False
    weight, bias = factory.scale(size, param_attr), factory.bias(size, bias_attr)
    return F.instance_norm(input, weight=weight, bias=bias, eps=epsilon, data_format=data_format)


def spectral_norm(
    weight: Variable,
    dim: int = 0,
    power_iters: int = 1,
    eps: float = 1e-12,
    name: str | None = None,
) -> Variable:
    """`nn.SpectralNorm` as a function."""
    shape = ParameterFactory("spectral_norm", weight, name).trailing_sizes(0)
    normalized: Variable = SpectralNorm(shape, dim, power_iters, eps, weight.dtype)(weight)
    return normalized
