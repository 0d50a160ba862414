"""Functions of each element, casts and activations."""

import math

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from operators.interchange.onnx.differential.drawing import TYPES, draws

ALPHAS = [0.5, 1.0, 2.5, 0.01]


def pair(d, kinds="plain ties edges"):
    """Two arrays of one type that broadcast."""
    shape, dtype = d.shape(), d.dtype()
    return [d.values(d.broadcastable(shape), dtype, kinds) for _ in range(2)]


@draws("Abs Neg Ceil Floor Round Sign Not Relu Identity IsNaN IsInf")
def exact_unary(d):
    d.input(d.values(d.shape(), d.dtype()))
    d.maybe(detect_negative=[0, 1], detect_positive=[0, 1])
    d.exact()


@draws("""Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Reciprocal Sigmoid Sin
    Sinh Sqrt Tan Tanh Softplus Softsign Mish HardSwish""")
def unary(d):
    x = d.input(d.values(d.shape(), d.dtype()))
    if d.op == "Erf" and x.dtype.kind != "f":
        d.specified(lambda: [np.vectorize(math.erf, ["float64"])(x).astype(x.dtype)])
    if d.op in ("Erf", "HardSwish"):  # onnx.reference has only the precision of float32.
        d.tolerance = (3e-5, 3e-6)


@draws("Elu Celu Selu LeakyRelu ThresholdedRelu HardSigmoid Swish Gelu")
def activation(d):
    d.input(d.values(d.shape(), d.dtype()))
    d.maybe(alpha=[*ALPHAS, -0.5], beta=[0.0, 0.6], gamma=ALPHAS, approximate=["none", "tanh"])
    d.tolerance = (3e-5, 3e-6)  # The attributes are float32, whatever the input is.


@draws("SwiGLU GeGLU")
def gated(d):
    shape, dtype = d.shape(), d.dtype()
    for _ in range(2):
        d.input(d.finite(shape, dtype))
    d.maybe(alpha=ALPHAS, approximate=["none", "tanh"])
    d.tolerance = (3e-5, 1e-5)


@draws("Shrink")
def shrink(d):
    dtype = d.dtype()
    d.input(d.values(d.shape(), dtype, "plain ties" + " edges" * (dtype == "float32")))
    d.maybe(lambd=[0.0, 1.0, 1.5, 3.0], bias=[0.0, 1.0, 0.5, -2.0])
    d.tolerance = (1e-6, 1e-6)  # ONNX Runtime computes in float32.


@draws("PRelu")
def prelu(d):
    x = d.input(d.values(d.shape(), d.dtype()))
    d.input(d.finite(d.broadcastable(list(x.shape)), x.dtype))


@draws(
    "Add Sub Mul And Or Xor Equal Less LessOrEqual Greater GreaterOrEqual "
    "BitwiseAnd BitwiseOr BitwiseXor"
)
def exact_binary(d):
    for x in pair(d):
        d.input(x)
    d.exact()


@draws("Div Mod")
def division(d):
    a, b = pair(d)
    if a.dtype.kind != "f":  # ONNX leaves these undefined, and the hardware traps.
        b = np.where((b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min).any()), 3, b)
    d.input(a)
    d.input(b)
    d.maybe(fmod=[0, 1])
    if d.op == "Mod" and a.dtype.kind == "f" and d.opset < 28:
        d.set(fmod=1)
    d.exact()


@draws("Pow")
def power(d):
    x, y = pair(d)
    if d.opset >= 12:
        y = d.values(y.shape, d.dtype(1))
    if x.dtype.kind != "f":  # A result that the type cannot hold is undefined.
        x = d.rng.integers(-6, 7, x.shape).astype(x.dtype)
        most = 11 if x.dtype == "int32" else 20 if y.dtype.kind == "f" else 24
        y = d.rng.integers(0, most + 1, y.shape).astype(y.dtype)
        if y.dtype.kind == "f" and d.chance():
            x, y = x * x, y / 2
        if most > 20:
            d.departs("It takes integers through float64, which rounds those above 2^53.")
    elif d.chance(0.3):
        y = np.full(d.pick([], [1]), d.pick(0, 1, 2, 3, 0.5, -0.5, -1, -2)).astype(y.dtype)
        if (y == 0.5).all():
            d.unreferenced()  # NumPy takes a square root, which is NaN for minus infinity.
    d.input(x)
    d.input(y)


@draws("Max Min Sum Mean")
def variadic(d):
    shape, dtype = d.shape(), d.dtype()
    for _ in range(d.int(1, 4)):
        d.input(d.values(d.broadcastable(shape) if d.opset >= 8 else shape, dtype))


@draws("Where")
def where(d):
    shape, dtype = d.shape(), d.dtype(1)
    for each in ("bool", dtype, dtype):
        d.input(d.values(d.broadcastable(shape), each))
    d.exact()


@draws("Clip")
def clip(d):
    x = d.input(d.values(d.shape(), d.dtype()))
    bounds = []
    for name in ("min", "max"):
        bounds.append(d.finite([], x.dtype).item() if d.chance(0.7) else None)
        d.setting(name, bounds[-1], x.dtype)
    if None in bounds and x.dtype.kind == "f" and d.opset >= 11:
        d.unreferenced()  # It does not clip an infinity to the type's finite extreme.
    d.tolerance = (1e-7, 0)  # An attribute is a float32.


def near_ties(d, shape, narrow):
    """float64 numbers at, and next to, the midpoints between neighbours of the narrow type."""
    bits = d.rng.integers(0, 2**15, shape).astype("uint16")
    with np.errstate(all="ignore"):
        low, high = (np.asarray(each).view(narrow).astype("float64") for each in (bits, bits + 1))
        return (low + high) / 2 * d.rng.choice([1, -1, 1 + 2e-7, 1 - 2e-7], shape)


def rounded_once(x, narrow):
    info = ml_dtypes.finfo(narrow)
    x = x.astype("float64")
    place = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.ldexp(x, -place).round(), place).astype(narrow).astype("float32")


@draws("Cast CastLike")
def cast(d):
    x = d.values(d.shape(), d.dtype())
    narrow = [np.float16] + [ml_dtypes.bfloat16] * (d.opset >= 13)
    to = np.dtype(d.pick(*TYPES.values(), *narrow, *narrow))
    if x.dtype.kind == "f" and to.kind in "iu":  # Out of range, the result is undefined.
        x = np.where((np.iinfo(to).min <= x) & (x < np.iinfo(to).max), x, 1.5).astype(x.dtype)
    if x.dtype.kind == "f" and to in narrow and d.chance():
        x = near_ties(d, x.shape, to).astype(x.dtype)
    d.input(x)
    number = helper.np_dtype_to_tensor_dtype(to)
    if d.op == "Cast":
        d.set(to=number)
    elif to in narrow:  # The type has to be followed through another node.
        d.input(np.zeros(2, "float32"))
        d.before += [helper.make_node("Cast", ["x1"], ["narrow"], to=number)]
        d.before += [helper.make_node("Identity", ["narrow"], ["like"])]
        d.names[1] = "like"
    else:
        d.input(np.zeros(d.shape(), to))
    if to in narrow:
        d.after = [helper.make_node("Cast", ["y0"], ["wide"], to=TensorProto.FLOAT)]
        d.specified(lambda: [rounded_once(x, to)])
        if x.dtype != "float32":
            d.departs("It goes through float32, and so rounds twice.")
    d.exact()


@draws("Dropout")
def dropout(d):
    training = d.opset >= 12 and d.chance()
    ratio = d.pick(None, 0.0, 0.25, 0.75)
    x = d.input(d.values([50, 40] if training else d.shape(), d.dtype(), "plain"))
    d.setting("ratio", ratio, "float32")
    if d.opset >= 12:
        d.input(np.array(training) if training or d.chance() else None)
        d.output_count = d.int(1, 2)
    ratio = 0.5 if ratio is None else ratio

    def check(y, mask=None):
        kept = y != 0 if mask is None else mask
        np.testing.assert_allclose(y, x * kept / (1 - ratio), 1e-6)
        assert y.dtype == x.dtype and abs(kept.mean() - (1 - ratio)) < 0.07

    d.is_exported = "x2" not in d.declared  # A run may then ask for random numbers.
    if training:
        d.satisfies(check)


@draws("BitwiseNot")
def bitwise_not(d):
    d.input(d.values(d.shape(), d.dtype()))


@draws("BitShift")
def bit_shift(d):
    shape, dtype = d.shape(), np.dtype(d.dtype())
    d.input(d.values(shape, dtype))
    d.input(d.rng.integers(0, 8 * dtype.itemsize, d.broadcastable(shape)).astype(dtype))
    d.set(direction=d.pick("LEFT", "RIGHT"))
