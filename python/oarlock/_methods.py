"""Python's operators and Paddle's methods. Each is a function of the package under another name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import oarlock

if TYPE_CHECKING:
    from oarlock._variable import Operand, Variable


def _method(name: str) -> Callable[..., Variable]:
    """The function `oarlock.<name>` as a method. Those functions need Variable to exist first."""

    def method(self: Variable, *args: Any, **kwargs: Any) -> Variable:
        result: Variable = getattr(oarlock, name)(self, *args, **kwargs)
        return result

    method.__name__ = name
    return method


def _several(name: str) -> Callable[..., Any]:
    """The same, for a function that may return several variables."""
    return _method(name)


def _reflected(name: str) -> Callable[..., Variable]:
    def method(self: Variable, other: Operand) -> Variable:
        result: Variable = getattr(oarlock, name)(other, self)
        return result

    return method


def _on_bools(op: str) -> Callable[..., Variable]:
    """On integers these would be bitwise, which there is no op for, so they take bool alone."""

    def method(self: Variable, other: Operand) -> Variable:
        return oarlock._build.call(op, *oarlock._build.promote(self, other))

    return method


class Methods:
    """The base of Variable."""

    __slots__ = ()

    add = __add__ = _method("add")
    subtract = __sub__ = _method("subtract")
    multiply = __mul__ = _method("multiply")
    divide = __truediv__ = _method("divide")
    floor_divide = __floordiv__ = _method("floor_divide")
    remainder = __mod__ = _method("remainder")
    pow = __pow__ = _method("pow")
    matmul = __matmul__ = _method("matmul")
    neg = __neg__ = _method("neg")
    abs = __abs__ = _method("abs")
    less_than = __lt__ = _method("less_than")
    less_equal = __le__ = _method("less_equal")
    greater_than = __gt__ = _method("greater_than")
    greater_equal = __ge__ = _method("greater_equal")
    logical_and = _method("logical_and")
    logical_or = _method("logical_or")
    logical_not = _method("logical_not")
    cast = astype = _method("cast")

    __radd__ = _reflected("add")
    __rsub__ = _reflected("subtract")
    __rmul__ = _reflected("multiply")
    __rtruediv__ = _reflected("divide")
    __rfloordiv__ = _reflected("floor_divide")
    __rmod__ = _reflected("remainder")
    __rpow__ = _reflected("pow")
    __rmatmul__ = _reflected("matmul")

    __and__ = __rand__ = _on_bools("logical_and")
    __or__ = __ror__ = _on_bools("logical_or")

    acos = _method("acos")
    acosh = _method("acosh")
    addmm = _method("addmm")
    all = _method("all")
    allclose = _method("allclose")
    amax = _method("amax")
    amin = _method("amin")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argsort = _method("argsort")
    asin = _method("asin")
    asinh = _method("asinh")
    atan = _method("atan")
    atan2 = _method("atan2")
    atanh = _method("atanh")
    bernoulli = _method("bernoulli")
    bincount = _method("bincount")
    bmm = _method("bmm")
    broadcast_to = _method("broadcast_to")
    bucketize = _method("bucketize")
    ceil = _method("ceil")
    cholesky = _method("cholesky")
    clip = _method("clip")
    clone = _method("clone")
    cos = _method("cos")
    cosh = _method("cosh")
    count_nonzero = _method("count_nonzero")
    cross = _method("cross")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diag = _method("diag")
    diagonal = _method("diagonal")
    diff = _method("diff")
    dot = _method("dot")
    equal = _method("equal")
    equal_all = _method("equal_all")
    erf = _method("erf")
    exp = _method("exp")
    expand = _method("expand")
    expand_as = _method("expand_as")
    expm1 = _method("expm1")
    flatten = _method("flatten")
    flip = _method("flip")
    floor = _method("floor")
    floor_mod = _method("floor_mod")
    gather = _method("gather")
    gather_nd = _method("gather_nd")
    index_add = _method("index_add")
    index_fill = _method("index_fill")
    index_put = _method("index_put")
    index_sample = _method("index_sample")
    index_select = _method("index_select")
    inner = _method("inner")
    inverse = _method("inverse")
    isclose = _method("isclose")
    isfinite = _method("isfinite")
    isinf = _method("isinf")
    isnan = _method("isnan")
    lerp = _method("lerp")
    log = _method("log")
    log10 = _method("log10")
    log1p = _method("log1p")
    log2 = _method("log2")
    logaddexp = _method("logaddexp")
    logical_xor = _method("logical_xor")
    logit = _method("logit")
    logsumexp = _method("logsumexp")
    masked_fill = _method("masked_fill")
    masked_select = _method("masked_select")
    max = _method("max")
    maximum = _method("maximum")
    mean = _method("mean")
    median = _method("median")
    min = _method("min")
    minimum = _method("minimum")
    mm = _method("mm")
    mod = _method("mod")
    moveaxis = _method("moveaxis")
    multinomial = _method("multinomial")
    mv = _method("mv")
    nan_to_num = _method("nan_to_num")
    nanmean = _method("nanmean")
    nansum = _method("nansum")
    norm = _method("norm")
    not_equal = _method("not_equal")
    numel = _method("numel")
    outer = _method("outer")
    prod = _method("prod")
    put_along_axis = _method("put_along_axis")
    reciprocal = _method("reciprocal")
    repeat_interleave = _method("repeat_interleave")
    reshape = _method("reshape")
    roll = _method("roll")
    round = _method("round")
    rsqrt = _method("rsqrt")
    scale = _method("scale")
    scatter = _method("scatter")
    scatter_nd_add = _method("scatter_nd_add")
    sigmoid = _method("sigmoid")
    sign = _method("sign")
    sin = _method("sin")
    sinh = _method("sinh")
    slice = _method("slice")
    sort = _method("sort")
    sqrt = _method("sqrt")
    square = _method("square")
    squeeze = _method("squeeze")
    std = _method("std")
    strided_slice = _method("strided_slice")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    t = _method("t")
    take_along_axis = _method("take_along_axis")
    tan = _method("tan")
    tanh = _method("tanh")
    tensordot = _method("tensordot")
    tile = _method("tile")
    trace = _method("trace")
    transpose = _method("transpose")
    tril = _method("tril")
    triu = _method("triu")
    trunc = _method("trunc")
    unflatten = _method("unflatten")
    unsqueeze = _method("unsqueeze")
    var = _method("var")

    chunk = _several("chunk")
    kthvalue = _several("kthvalue")
    nonzero = _several("nonzero")
    split = _several("split")
    topk = _several("topk")
    unbind = _several("unbind")
    unstack = _several("unstack")
