"""Variable's operators, and its methods that append ops.

They call the tensor functions, which need Variable themselves. So they cannot be in its module, and
_trace/methods.py adds them to the class when the package is imported.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock._graph import dtypes
from oarlock._graph.backward import GRADIENT_SUFFIX
from oarlock._graph.build import ShapeLike, Size, call, constant, convert, variable
from oarlock._graph.errors import fail
from oarlock._graph.variable import Operand, Variable
from oarlock._ops import (
    bits,
    counting,
    creation,
    distances,
    indexing,
    linalg,
    manipulation,
    math,
    matrices,
    numerics,
    quantiles,
    random,
    rearrange,
    reductions,
    search,
    special,
    spellings,
    stacking,
    statistics,
)
from oarlock._ops import gather as gather_ops
from oarlock._runtime import copies
from oarlock._runtime.place import Place, to_place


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


def _casting(dtype: str) -> Callable[..., Variable]:
    def method(self: Variable) -> Variable:
        return convert(self, dtype)

    return method


def _filled(value: float) -> Callable[..., Variable]:
    def method(self: Variable, *size: Size | ShapeLike, dtype: DTypeLike | None = None) -> Variable:
        return self.new_full(spellings.listed(size), value, dtype=dtype)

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

    bool = _casting("bool")
    byte = uint8 = _casting("uint8")
    char = int8 = _casting("int8")
    short = int16 = _casting("int16")
    int = int32 = _casting("int32")
    long = int64 = _casting("int64")
    half = float16 = _casting("float16")
    bfloat16 = _casting("bfloat16")
    float = float32 = _casting("float32")
    double = float64 = _casting("float64")

    __radd__ = _reflected(math.add)
    __rsub__ = _reflected(math.subtract)
    __rmul__ = _reflected(math.multiply)
    __rtruediv__ = _reflected(math.divide)
    __rfloordiv__ = _reflected(math.floor_divide)
    __rmod__ = _reflected(math.remainder)
    __rpow__ = _reflected(math.pow)
    __rmatmul__ = _reflected(matrices.matmul)

    bitwise_and = __and__ = __rand__ = _method(bits.bitwise_and)
    bitwise_or = __or__ = __ror__ = _method(bits.bitwise_or)
    bitwise_xor = __xor__ = __rxor__ = _method(bits.bitwise_xor)
    bitwise_not = bitwise_invert = __invert__ = _method(bits.bitwise_not)
    bitwise_left_shift = __lshift__ = _method(bits.bitwise_left_shift)
    bitwise_right_shift = __rshift__ = _method(bits.bitwise_right_shift)
    __rlshift__ = _reflected(bits.bitwise_left_shift)
    __rrshift__ = _reflected(bits.bitwise_right_shift)
    __pos__ = _method(spellings.positive)

    acos = _method(math.acos)
    acosh = _method(math.acosh)
    addmm = _method(matrices.addmm)
    all = _method(statistics.all)
    allclose = _method(numerics.allclose)
    amax = _method(statistics.amax)
    amin = _method(statistics.amin)
    angle = _method(numerics.angle)
    any = _method(statistics.any)
    argmax = _method(reductions.argmax)
    argmin = _method(reductions.argmin)
    argsort = _method(search.argsort)
    argwhere = _method(spellings.argwhere)
    as_strided = _method(rearrange.as_strided)
    asin = _method(math.asin)
    asinh = _method(math.asinh)
    atan = _method(math.atan)
    atan2 = _method(math.atan2)
    atanh = _method(math.atanh)
    atleast_1d = _method(stacking.atleast_1d)
    atleast_2d = _method(stacking.atleast_2d)
    atleast_3d = _method(stacking.atleast_3d)
    baddbmm = _method(matrices.baddbmm)
    bernoulli = _method(random.bernoulli)
    bincount = _method(search.bincount)
    bmm = _method(matrices.bmm)
    broadcast_to = _method(manipulation.broadcast_to)
    bucketize = _method(search.bucketize)
    cdist = _method(distances.cdist)
    ceil = _method(math.ceil)
    cholesky = _method(linalg.cholesky)
    clamp = _method(spellings.clamp)
    clip = _method(math.clip)
    clone = _method(creation.clone)
    combinations = _method(rearrange.combinations)
    conj = _method(numerics.conj)
    copysign = _method(numerics.copysign)
    cos = _method(math.cos)
    cosh = _method(math.cosh)
    count_nonzero = _method(statistics.count_nonzero)
    cross = _method(matrices.cross)
    cumprod = _method(statistics.cumprod)
    cumsum = _method(statistics.cumsum)
    cumulative_trapezoid = _method(statistics.cumulative_trapezoid)
    deg2rad = _method(numerics.deg2rad)
    diag = _method(matrices.diag)
    diag_embed = _method(matrices.diag_embed)
    diagflat = _method(matrices.diagflat)
    diagonal = _method(matrices.diagonal)
    diagonal_scatter = _method(rearrange.diagonal_scatter)
    diff = _method(statistics.diff)
    digamma = _method(math.digamma)
    dist = _method(distances.dist)
    div = _method(spellings.div)
    dot = _method(matrices.dot)
    eq = _method(spellings.eq)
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
    fmax = _method(numerics.fmax)
    fmin = _method(numerics.fmin)
    frac = _method(numerics.frac)
    gammainc = _method(special.gammainc)
    gammaincc = _method(special.gammaincc)
    gammaln = _method(special.gammaln)
    gather = _method(gather_ops.gather)
    gather_nd = _method(gather_ops.gather_nd)
    gcd = _method(bits.gcd)
    ge = _method(spellings.ge)
    greater = _method(spellings.greater)
    gt = _method(spellings.gt)
    heaviside = _method(numerics.heaviside)
    histogram = _method(counting.histogram)
    histogram_bin_edges = _method(counting.histogram_bin_edges)
    hypot = _method(numerics.hypot)
    i0 = _method(special.i0)
    i0e = _method(special.i0e)
    i1 = _method(special.i1)
    i1e = _method(special.i1e)
    index_add = _method(gather_ops.index_add)
    index_fill = _method(gather_ops.index_fill)
    index_put = _method(gather_ops.index_put)
    index_sample = _method(gather_ops.index_sample)
    index_select = _method(gather_ops.index_select)
    inner = _method(matrices.inner)
    inverse = _method(linalg.inv)
    is_empty = _method(manipulation.is_empty)
    isclose = _method(numerics.isclose)
    isfinite = _method(numerics.isfinite)
    isin = _method(counting.isin)
    isinf = _method(numerics.isinf)
    isnan = _method(numerics.isnan)
    isneginf = _method(numerics.isneginf)
    isposinf = _method(numerics.isposinf)
    isreal = _method(numerics.isreal)
    kron = _method(matrices.kron)
    lcm = _method(bits.lcm)
    ldexp = _method(numerics.ldexp)
    le = _method(spellings.le)
    lerp = _method(numerics.lerp)
    less = _method(spellings.less)
    lgamma = _method(math.lgamma)
    log = _method(math.log)
    log10 = _method(math.log10)
    log1p = _method(math.log1p)
    log2 = _method(math.log2)
    logaddexp = _method(numerics.logaddexp)
    logcumsumexp = _method(statistics.logcumsumexp)
    logical_xor = _method(math.logical_xor)
    logit = _method(numerics.logit)
    logsumexp = _method(reductions.logsumexp)
    lt = _method(spellings.lt)
    masked_fill = _method(gather_ops.masked_fill)
    masked_scatter = _method(gather_ops.masked_scatter)
    masked_select = _method(gather_ops.masked_select)
    matrix_transpose = _method(spellings.matrix_transpose)
    max = _method(reductions.max)
    maximum = _method(math.maximum)
    mean = _method(reductions.mean)
    median = _method(search.median)
    min = _method(reductions.min)
    minimum = _method(math.minimum)
    mm = _method(matrices.mm)
    mod = _method(math.mod)
    moveaxis = _method(rearrange.moveaxis)
    msort = _method(spellings.msort)
    mul = _method(spellings.mul)
    multigammaln = _method(special.multigammaln)
    multinomial = _method(random.multinomial)
    mv = _method(matrices.mv)
    nan_to_num = _method(numerics.nan_to_num)
    nanmean = _method(statistics.nanmean)
    nanquantile = _method(quantiles.nanquantile)
    nansum = _method(statistics.nansum)
    narrow = _method(spellings.narrow)
    ne = _method(spellings.ne)
    negative = _method(spellings.negative)
    norm = _method(linalg.norm)
    not_equal = _method(math.not_equal)
    numel = _method(manipulation.numel)
    outer = _method(matrices.outer)
    permute = _method(spellings.permute)
    polygamma = _method(special.polygamma)
    prod = _method(statistics.prod)
    put_along_axis = _method(gather_ops.put_along_axis)
    quantile = _method(quantiles.quantile)
    rad2deg = _method(numerics.rad2deg)
    rank = _method(manipulation.rank)
    ravel = _method(spellings.ravel)
    reciprocal = _method(math.reciprocal)
    reduce_as = _method(statistics.reduce_as)
    renorm = _method(distances.renorm)
    repeat_interleave = _method(rearrange.repeat_interleave)
    reshape = _method(manipulation.reshape)
    reverse = _method(spellings.reverse)
    roll = _method(rearrange.roll)
    rot90 = _method(rearrange.rot90)
    round = _method(math.round)
    rsqrt = _method(math.rsqrt)
    scale = _method(math.scale)
    scatter = _method(gather_ops.scatter)
    scatter_add = _method(spellings.scatter_add)
    scatter_nd_add = _method(gather_ops.scatter_nd_add)
    scatter_reduce = _method(spellings.scatter_reduce)
    select_scatter = _method(gather_ops.select_scatter)
    sgn = _method(spellings.sgn)
    sigmoid = _method(math.sigmoid)
    sign = _method(math.sign)
    signbit = _method(numerics.signbit)
    sin = _method(math.sin)
    sinc = _method(numerics.sinc)
    sinh = _method(math.sinh)
    slice = _method(manipulation.slice)
    slice_scatter = _method(gather_ops.slice_scatter)
    softmax = _method(spellings.softmax)
    sort = _method(search.sort)
    sqrt = _method(math.sqrt)
    square = _method(math.square)
    squeeze = _method(manipulation.squeeze)
    stanh = _method(numerics.stanh)
    std = _method(statistics.std)
    strided_slice = _method(rearrange.strided_slice)
    sub = _method(spellings.sub)
    sum = _method(reductions.sum)
    swapaxes = _method(rearrange.swapaxes)
    swapdims = _method(spellings.swapdims)
    t = _method(rearrange.t)
    take = _method(gather_ops.take)
    take_along_axis = _method(gather_ops.take_along_axis)
    take_along_dim = _method(spellings.take_along_dim)
    tan = _method(math.tan)
    tanh = _method(math.tanh)
    tensordot = _method(matrices.tensordot)
    tile = _method(rearrange.tile)
    trace = _method(matrices.trace)
    transpose = _method(manipulation.transpose)
    trapezoid = _method(statistics.trapezoid)
    tril = _method(matrices.tril)
    triu = _method(matrices.triu)
    true_divide = _method(spellings.true_divide)
    trunc = _method(math.trunc)
    unflatten = _method(rearrange.unflatten)
    unfold = _method(rearrange.unfold)
    unsqueeze = _method(manipulation.unsqueeze)
    vander = _method(matrices.vander)
    var = _method(statistics.var)
    view = _method(spellings.view)
    view_as = _method(spellings.view_as)
    where = _method(math.where)

    chunk = _multi_output(rearrange.chunk)
    cummax = _multi_output(statistics.cummax)
    cummin = _multi_output(statistics.cummin)
    dsplit = _multi_output(stacking.dsplit)
    histogramdd = _multi_output(counting.histogramdd)
    hsplit = _multi_output(stacking.hsplit)
    kthvalue = _multi_output(search.kthvalue)
    mode = _multi_output(counting.mode)
    nanmedian = _multi_output(quantiles.nanmedian)
    nonzero = _multi_output(search.nonzero)
    split = _multi_output(manipulation.split)
    tensor_split = _multi_output(stacking.tensor_split)
    topk = _multi_output(search.topk)
    unbind = _multi_output(rearrange.unbind)
    unique = _multi_output(counting.unique)
    unique_consecutive = _multi_output(counting.unique_consecutive)
    unstack = _multi_output(rearrange.unstack)
    vsplit = _multi_output(stacking.vsplit)

    cholesky_inverse = _method(linalg.cholesky_inverse)
    cholesky_solve = _method(linalg.cholesky_solve)
    cond = _method(linalg.cond)
    corrcoef = _method(linalg.corrcoef)
    cov = _method(linalg.cov)
    eigvalsh = _method(linalg.eigvalsh)
    householder_product = _method(linalg.householder_product)
    matrix_power = _method(linalg.matrix_power)
    multi_dot = _method(linalg.multi_dot)
    ormqr = _method(linalg.ormqr)
    pinv = _method(linalg.pinv)
    slogdet = _method(linalg.slogdet)
    solve = _method(linalg.solve)
    triangular_solve = _method(linalg.triangular_solve)
    lstsq = _multi_output(linalg.lstsq)
    lu = _multi_output(linalg.lu)
    lu_unpack = _multi_output(linalg.lu_unpack)
    pca_lowrank = _multi_output(linalg.pca_lowrank)
    qr = _multi_output(linalg.qr)
    svd_lowrank = _multi_output(linalg.svd_lowrank)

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

    @property
    def grad_name(self: Any) -> str:
        """The name by which a run can fetch its gradient."""
        return f"{self.name}{GRADIENT_SUFFIX}"

    @property
    def place(self: Any) -> Place:
        return to_place(None)

    def contiguous(self: Any) -> Variable:
        """Returns the variable itself, since the compiler chooses every layout."""
        return variable("contiguous", self)

    def ndimension(self: Any) -> builtins.int:
        return variable("ndimension", self).ndim

    def element_size(self: Any) -> builtins.int:
        return dtypes.in_numpy(self.dtype).itemsize

    def is_floating_point(self: Any) -> builtins.bool:
        return dtypes.is_floating_point(self)

    def is_integer(self: Any) -> builtins.bool:
        return dtypes.is_integer(self)

    def is_complex(self: Any) -> builtins.bool:
        return dtypes.is_complex(self)

    def type_as(self: Any, other: Variable) -> Variable:
        return convert(self, dtypes.resolve(other.dtype))

    def to(self: Any, *targets: Any, **named: Any) -> Variable:
        """Converts to a type, or to that of a tensor.

        A place has no effect, since a whole program runs on its executor's place.
        """
        if unknown := set(named) - {"device", "dtype", "other", "blocking", "non_blocking"}:
            fail(TypeError, f"to: it has no argument {min(unknown)!r}")
        result: Variable = self
        for target in (*targets, *named.values()):
            if isinstance(target, Variable | np.ndarray):
                result = self.type_as(target)
            elif isinstance(target, str) and target.lower().startswith(("cpu", "gpu", "cuda")):
                to_place(target)
            elif not isinstance(target, builtins.bool | Place | None):
                result = convert(self, dtypes.resolve(target))
        return result

    def repeat(self: Any, *repeats: Size | ShapeLike) -> Variable:
        return rearrange.tile(self, spellings.listed(repeats))

    def new_full(
        self: Any, size: ShapeLike, fill_value: Operand, *, dtype: DTypeLike | None = None
    ) -> Variable:
        name = dtypes.resolve(dtype or self.dtype)
        fill = (
            fill_value if isinstance(fill_value, Variable) else constant(fill_value, name, [self])
        )
        return creation.full(size, fill, name)

    new_zeros = new_empty = _filled(0)
    new_ones = _filled(1)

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

    def __deepcopy__(self: Any, memo: dict[builtins.int, Any]) -> Variable:
        return copies.deepcopy_variable(self, memo)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return copies.reduce_variable(self)
