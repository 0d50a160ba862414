"""Variable's operators, and its methods that append ops.

They call the tensor functions, which need Variable themselves. So they cannot be in its module, and
_trace/methods.py adds them to the class when the package is imported.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from oarlock._graph.build import call, promote
from oarlock._graph.variable import Operand, Variable
from oarlock._ops import (
    creation,
    indexing,
    linalg,
    manipulation,
    math,
    matrices,
    numerics,
    random,
    rearrange,
    reductions,
    search,
    statistics,
)
from oarlock._ops import gather as gather_ops
from oarlock._runtime import copies


def _method(function: Callable[..., Variable]) -> Callable[..., Variable]:
    """Makes `x.f(...)` call `f(x, ...)`."""

    @functools.wraps(function)
    def method(self: Variable, *args: Any, **kwargs: Any) -> Variable:
        return function(self, *args, **kwargs)

    return method


def _multi_output(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `_method`, but tells type checkers that the result may be several variables."""
    return _method(function)


def _reflected(function: Callable[..., Variable]) -> Callable[..., Variable]:
    """The operator for a variable on the right-hand side, as in `2 - x`."""

    def method(self: Variable, other: Operand) -> Variable:
        return function(other, self)

    return method


def _logical(op: str) -> Callable[..., Variable]:
    """`&` and `|` take only bools. On integers they would be bitwise, and there is no such op."""

    def method(self: Variable, other: Operand) -> Variable:
        return call(op, *promote(self, other))

    return method


class Methods:
    """The members to attach. Type checkers see this class as the base of Variable.

    `self` is always a Variable. It is typed as Any because mypy refuses a subclass there.
    """

    add = __add__ = _method(math.add)
    subtract = __sub__ = _method(math.subtract)
    multiply = __mul__ = _method(math.multiply)
    divide = __truediv__ = _method(math.divide)
    floor_divide = __floordiv__ = _method(math.floor_divide)
    remainder = __mod__ = _method(math.remainder)
    pow = __pow__ = _method(math.pow)
    matmul = __matmul__ = _method(matrices.matmul)
    neg = __neg__ = _method(math.neg)
    abs = __abs__ = _method(math.abs)
    less_than = __lt__ = _method(math.less_than)
    less_equal = __le__ = _method(math.less_equal)
    greater_than = __gt__ = _method(math.greater_than)
    greater_equal = __ge__ = _method(math.greater_equal)
    logical_and = _method(math.logical_and)
    logical_or = _method(math.logical_or)
    logical_not = _method(math.logical_not)
    cast = astype = _method(math.cast)

    __radd__ = _reflected(math.add)
    __rsub__ = _reflected(math.subtract)
    __rmul__ = _reflected(math.multiply)
    __rtruediv__ = _reflected(math.divide)
    __rfloordiv__ = _reflected(math.floor_divide)
    __rmod__ = _reflected(math.remainder)
    __rpow__ = _reflected(math.pow)
    __rmatmul__ = _reflected(matrices.matmul)

    __and__ = __rand__ = _logical("logical_and")
    __or__ = __ror__ = _logical("logical_or")

    acos = _method(math.acos)
    acosh = _method(math.acosh)
    addmm = _method(matrices.addmm)
    all = _method(statistics.all)
    allclose = _method(numerics.allclose)
    amax = _method(statistics.amax)
    amin = _method(statistics.amin)
    any = _method(statistics.any)
    argmax = _method(reductions.argmax)
    argmin = _method(reductions.argmin)
    argsort = _method(search.argsort)
    asin = _method(math.asin)
    asinh = _method(math.asinh)
    atan = _method(math.atan)
    atan2 = _method(math.atan2)
    atanh = _method(math.atanh)
    bernoulli = _method(random.bernoulli)
    bincount = _method(search.bincount)
    bmm = _method(matrices.bmm)
    broadcast_to = _method(manipulation.broadcast_to)
    bucketize = _method(search.bucketize)
    ceil = _method(math.ceil)
    cholesky = _method(linalg.cholesky)
    clip = _method(math.clip)
    clone = _method(creation.clone)
    cos = _method(math.cos)
    cosh = _method(math.cosh)
    count_nonzero = _method(statistics.count_nonzero)
    cross = _method(matrices.cross)
    cumprod = _method(statistics.cumprod)
    cumsum = _method(statistics.cumsum)
    diag = _method(matrices.diag)
    diagonal = _method(matrices.diagonal)
    diff = _method(statistics.diff)
    digamma = _method(math.digamma)
    dot = _method(matrices.dot)
    equal = _method(math.equal)
    equal_all = _method(numerics.equal_all)
    erf = _method(math.erf)
    erfinv = _method(math.erfinv)
    exp = _method(math.exp)
    expand = _method(rearrange.expand)
    expand_as = _method(rearrange.expand_as)
    expm1 = _method(math.expm1)
    flatten = _method(manipulation.flatten)
    flip = _method(rearrange.flip)
    floor = _method(math.floor)
    floor_mod = _method(math.floor_mod)
    gather = _method(gather_ops.gather)
    gather_nd = _method(gather_ops.gather_nd)
    index_add = _method(gather_ops.index_add)
    index_fill = _method(gather_ops.index_fill)
    index_put = _method(gather_ops.index_put)
    index_sample = _method(gather_ops.index_sample)
    index_select = _method(gather_ops.index_select)
    inner = _method(matrices.inner)
    inverse = _method(linalg.inv)
    isclose = _method(numerics.isclose)
    isfinite = _method(numerics.isfinite)
    isinf = _method(numerics.isinf)
    isnan = _method(numerics.isnan)
    lerp = _method(numerics.lerp)
    lgamma = _method(math.lgamma)
    log = _method(math.log)
    log10 = _method(math.log10)
    log1p = _method(math.log1p)
    log2 = _method(math.log2)
    logaddexp = _method(numerics.logaddexp)
    logical_xor = _method(math.logical_xor)
    logit = _method(numerics.logit)
    logsumexp = _method(reductions.logsumexp)
    masked_fill = _method(gather_ops.masked_fill)
    masked_select = _method(gather_ops.masked_select)
    max = _method(reductions.max)
    maximum = _method(math.maximum)
    mean = _method(reductions.mean)
    median = _method(search.median)
    min = _method(reductions.min)
    minimum = _method(math.minimum)
    mm = _method(matrices.mm)
    mod = _method(math.mod)
    moveaxis = _method(rearrange.moveaxis)
    multinomial = _method(random.multinomial)
    mv = _method(matrices.mv)
    nan_to_num = _method(numerics.nan_to_num)
    nanmean = _method(statistics.nanmean)
    nansum = _method(statistics.nansum)
    norm = _method(linalg.norm)
    not_equal = _method(math.not_equal)
    numel = _method(manipulation.numel)
    outer = _method(matrices.outer)
    prod = _method(statistics.prod)
    put_along_axis = _method(gather_ops.put_along_axis)
    reciprocal = _method(math.reciprocal)
    repeat_interleave = _method(rearrange.repeat_interleave)
    reshape = _method(manipulation.reshape)
    roll = _method(rearrange.roll)
    round = _method(math.round)
    rsqrt = _method(math.rsqrt)
    scale = _method(math.scale)
    scatter = _method(gather_ops.scatter)
    scatter_nd_add = _method(gather_ops.scatter_nd_add)
    sigmoid = _method(math.sigmoid)
    sign = _method(math.sign)
    sin = _method(math.sin)
    sinh = _method(math.sinh)
    slice = _method(manipulation.slice)
    sort = _method(search.sort)
    sqrt = _method(math.sqrt)
    square = _method(math.square)
    squeeze = _method(manipulation.squeeze)
    std = _method(statistics.std)
    strided_slice = _method(rearrange.strided_slice)
    sum = _method(reductions.sum)
    swapaxes = _method(rearrange.swapaxes)
    t = _method(rearrange.t)
    take_along_axis = _method(gather_ops.take_along_axis)
    tan = _method(math.tan)
    tanh = _method(math.tanh)
    tensordot = _method(matrices.tensordot)
    tile = _method(rearrange.tile)
    trace = _method(matrices.trace)
    transpose = _method(manipulation.transpose)
    tril = _method(matrices.tril)
    triu = _method(matrices.triu)
    trunc = _method(math.trunc)
    unflatten = _method(rearrange.unflatten)
    unsqueeze = _method(manipulation.unsqueeze)
    var = _method(statistics.var)

    chunk = _multi_output(rearrange.chunk)
    kthvalue = _multi_output(search.kthvalue)
    nonzero = _multi_output(search.nonzero)
    split = _multi_output(manipulation.split)
    topk = _multi_output(search.topk)
    unbind = _multi_output(rearrange.unbind)
    unstack = _multi_output(rearrange.unstack)

    @property
    def T(self: Any) -> Variable:
        transposed: Variable = self.transpose(list(range(self.ndim))[::-1])
        return transposed

    @property
    def mT(self: Any) -> Variable:
        transposed: Variable = self.swapaxes(-2, -1)
        return transposed

    @property
    def size(self: Any) -> Variable:
        count: Variable = self.numel()
        return count

    def detach(self: Any) -> Variable:
        """Returns the same value, through which no gradient passes."""
        result = call("stop_gradient", self)
        result.stop_gradient = True
        return result

    def __getitem__(self: Any, index: Any) -> Variable:
        return indexing.getitem(self, index)

    def __setitem__(self: Any, index: Any, value: Operand) -> None:
        """Overwrites the variable, as `assign` does. Earlier ops see the old value."""
        creation.assign(indexing.setitem(self, index, value), self)
        # The gradient must reach `value` even if the variable started as a constant.
        if isinstance(value, Variable) and not (value.stop_gradient or self.persistable):
            self.stop_gradient = False

    def __iter__(self: Any) -> Iterator[Variable]:
        return (self[i] for i in range(len(self)))

    def __eq__(self: Any, other: Any) -> Variable:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return math.equal(self, other)

    def __ne__(self: Any, other: Any) -> Variable:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return math.not_equal(self, other)

    def __invert__(self: Any) -> Variable:
        return call("logical_not", self)

    def __xor__(self, other: Operand) -> Variable:
        return (self | other) & ~(self & other)

    __rxor__ = __xor__

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Variable:
        return copies.deepcopy_variable(self, memo)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return copies.reduce_variable(self)
