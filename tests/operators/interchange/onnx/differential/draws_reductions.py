"""Reductions, searches, products, norms and losses."""

import numpy as np

from operators.interchange.onnx.differential.drawing import draws

SUMS = (1e-4, 1e-4)  # The tolerance for sums of many terms, which may cancel.


def with_holes(d, x, *holes):
    """Now and then, some of the floats become one of `holes`."""
    if x.dtype.kind != "f" or d.chance(0.7):
        return x
    return np.where(d.rng.random(x.shape) < d.pick(0.1, 0.9), d.pick(*holes), x).astype(x.dtype)


@draws("""ReduceSum ReduceMean ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMin""")
def reduce(d):
    shape, dtype = d.shape(0, 5, empty=d.op != "ReduceMean"), d.dtype()
    if "Log" in d.op and not dtype.startswith("float"):  # Opset 28 takes integers away again.
        dtype = "float32"
    x = d.values(shape, dtype) if d.op in ("ReduceMax", "ReduceMin") else d.finite(shape, dtype)
    if d.op == "ReduceLogSum":
        x = abs(x)
    elif d.op == "ReduceLogSumExp":
        x = np.asarray(x * d.pick(1, 100))
    elif d.op == "ReduceProd" and x.dtype.kind == "f":
        x = np.exp(x / 10) * np.sign(x)
    elif d.op == "ReduceL2" and x.dtype.kind != "f":
        x = x % 2**20
    x = d.input(with_holes(d, np.asarray(x), np.inf, -np.inf, np.nan))
    axes = d.axes(len(shape)) if d.chance(0.8) else None
    d.maybe(keepdims=[0, 1], noop_with_empty_axes=[0, 1])
    folded = tuple(axes or range(0 if d.get("noop_with_empty_axes") else x.ndim))
    keep = bool(d.get("keepdims", 1))
    d.maybe_declare_rank(x.ndim if keep else x.ndim - len(folded))
    d.setting("axes", axes)
    d.tolerance = SUMS

    if x.dtype.kind == "f" and np.isnan(x).any() and d.op in ("ReduceMax", "ReduceMin"):
        d.departs("It drops a NaN, depending on where that lies.")
    if d.op == "ReduceLogSumExp" and not (abs(x) < 80).all():
        d.departs("Some of its loops overflow, or skip infinities and NaN.")
        d.specified(lambda: [np.logaddexp.reduce(x, folded, keepdims=keep)])
    is_large = x.dtype.kind == "i" and (d.op == "ReduceProd" or abs(x.astype(float)).sum() > 2**15)
    if is_large and d.op != "ReduceL2":
        d.departs("It takes integers through float64 and saturates, where they should wrap around.")
    if x.dtype.kind == "i" and d.op == "ReduceSumSquare":  # onnx.reference widens an int32.
        d.specified(lambda: [(x * x).sum(folded, x.dtype, keepdims=keep)])
    if x.dtype.kind == "i" and d.op == "ReduceMean":  # The sum of onnx.reference overflows.
        sums = np.asarray(x.astype(object).sum(folded, keepdims=keep), object)
        count = x.size // sums.size
        means = [abs(total) // count * (1 if total > 0 else -1) for total in sums.flat]
        d.specified(lambda: [np.array(means, x.dtype).reshape(sums.shape)])


@draws("ArgMax ArgMin TopK")
def search(d):
    shape = d.shape(1)
    d.maybe(axis=[d.axis(len(shape))], keepdims=[0, 1], select_last_index=[0, 1], largest=[0, 1])
    axis = d.get("axis", -1 if d.op == "TopK" else 0)
    shape[axis] = shape[axis] or 1
    x = d.values(shape, d.dtype())
    d.input(np.where(x == x, x, np.zeros_like(x)))  # ONNX gives NaN no place in the order.
    if d.op == "TopK":
        k = d.int(d.opset < 11, shape[axis] + d.chance(0.1))
        d.setting("k", k if d.has("k") else [k])
        d.output_count = 2
        if k > shape[axis]:
            d.invalid()
    d.exact()


@draws("CumSum CumProd")
def accumulate(d):
    x = d.finite(d.shape(1), d.dtype())
    d.input(with_holes(d, x, np.inf, np.nan))
    d.input(np.array(d.axis(x.ndim), d.dtype(1)))
    d.maybe(exclusive=[0, 1], reverse=[0, 1])
    d.tolerance = SUMS


@draws("Softmax LogSoftmax Hardmax")
def softmax(d):
    x = d.finite(d.shape(2 if d.opset < 13 else 1), d.dtype()) * d.pick(1, 1, 1000)
    d.input(with_holes(d, x, -np.inf))
    d.maybe(axis=[d.axis(x.ndim)])
    if d.opset < 13:
        d.unreferenced()  # It has only the newer meaning of the axis.


@draws("MatMul")
def matmul(d):
    batch, inner, dtype = d.shape(0, 2), d.pick(d.size(), d.size(), d.size(), 700), d.dtype()
    for matrix in ([d.size(), inner], [inner, d.size()]):
        d.input(d.finite([inner] if d.chance(0.15) else d.broadcastable(batch) + matrix, dtype))
    d.tolerance = (1e-4, 1e-3)


@draws("Gemm")
def gemm(d):
    (rows, inner, columns), dtype = d.shape(3, 3), d.dtype()
    factors = [1.0, 0.0, -2.0, 0.5]
    d.maybe(transA=[0, 1], transB=[0, 1], alpha=factors, beta=factors)
    scaled = d.get("alpha", 1) != 1 or d.get("beta", 1) != 1
    kinds = "plain ties" if scaled or dtype.startswith("float") else "plain ties edges"
    d.input(d.values([inner, rows] if d.get("transA") else [rows, inner], dtype, kinds))
    d.input(d.values([columns, inner] if d.get("transB") else [inner, columns], dtype, kinds))
    c = 0
    if d.opset < 11 or d.chance(0.7):
        c = d.input(d.values(d.broadcastable([rows, columns]), dtype, kinds))
    if not scaled:  # onnx.reference takes integers through float64.
        a, b = (d.arrays[f"x{i}"] for i in (0, 1))
        d.specified(lambda: [(a.T if d.get("transA") else a) @ (b.T if d.get("transB") else b) + c])
    d.tolerance = SUMS


@draws("Einsum")
def einsum(d):
    sizes, batch, dtype = {letter: d.size() for letter in "abcD"}, d.shape(0, 2), d.dtype()
    dots = "..." if d.chance(0.3) else ""
    terms = ["".join(d.rng.choice(list(sizes), d.int(1, 3))) for _ in range(d.int(1, 3))]
    for term in terms:
        d.input(d.finite(batch * bool(dots) + [sizes[letter] for letter in term], dtype))
    used = d.rng.permutation(sorted(set("".join(terms))))
    output = f" -> {dots}{''.join(used[: d.int(0, len(used))])}" if d.chance(0.7) else ""
    if dtype.startswith("int") and any(abs(x.astype(float)).sum() > 999 for x in d.arrays.values()):
        d.departs("Its sums of integers go through float64 and saturate.")
    if 0 in [*batch, *sizes.values()]:
        d.departs("It divides by zero, which ends the process.")
    d.set(equation=",".join(dots + term for term in terms) + output)
    d.tolerance = (1e-4, 1e-3)


def normalized(d, shape, dtype):
    """Adds the input of a norm."""
    d.maybe(epsilon=[1e-5, 1e-2, 1.0])
    d.tolerance = (1e-3, 1e-3)  # A row of equal numbers magnifies the rounding of its mean.
    return d.input(d.finite(shape, dtype))


@draws("BatchNormalization")
def batch_norm(d):
    d.maybe(momentum=[0.5, 0.0], spatial=[0, 1], training_mode=[0, 1])
    x = normalized(d, d.shape(2, 5, empty=not d.get("training_mode")), d.dtype())
    each = x.shape[1:2] if d.get("spatial", 1) else x.shape[1:]
    for _ in range(3):
        d.input(d.finite(each, x.dtype))
    d.input(abs(d.finite(each, x.dtype)))
    d.output_count = 3 if d.get("training_mode") else 1
    if d.opset < 14:
        d.unreferenced()  # It takes a momentum to mean training.


@draws("InstanceNormalization GroupNormalization")
def group_norm(d):
    shape, groups = d.shape(3, 5, empty=False), d.int(1, 3)
    shape[:2] = d.size(), shape[1] * groups
    x = normalized(d, shape, d.dtype())
    if d.op == "GroupNormalization":
        d.set(num_groups=groups)
    for _ in range(2):
        d.input(d.finite(shape[1:2], x.dtype))


@draws("LayerNormalization RMSNormalization")
def layer_norm(d):
    shape = d.shape(1, empty=False)
    d.maybe(axis=[d.axis(len(shape))])
    row = shape[d.get("axis", -1) :]
    if len(row) < len(shape):
        shape[0] = d.size()
    x = normalized(d, shape, d.dtype())
    for _ in range(d.int(1, len(d.schema.inputs) - 1)):
        d.input(d.finite(d.pick(row, row, d.broadcastable(row)), x.dtype))
    d.output_count = d.int(1, len(d.schema.outputs))


@draws("MeanVarianceNormalization")
def mean_variance_norm(d):
    x = d.input(d.values(d.shape(4, 4, empty=False), d.dtype(), "plain"))
    d.maybe(axes=[sorted(axis % x.ndim for axis in d.axes(x.ndim, 1))], epsilon=[1e-3])
    if all(x.shape[axis] == 1 for axis in d.get("axes", [0, 2, 3])):
        d.departs("It adds no epsilon to the deviation, and so gives NaN.")
    d.tolerance = (1e-3, 1e-3)


@draws("LpNormalization")
def lp_norm(d):
    x = d.input(d.finite(d.shape(1), d.dtype()))
    d.maybe(axis=[d.axis(x.ndim)], p=[1, 2])


@draws("LRN")
def lrn(d):
    x = d.input(d.finite(d.shape(3, 5), d.dtype()))
    d.set(size=d.int(1, 9))
    d.is_exported = x.shape[1] > 0  # It exports as a pool along the channels, which needs some.
    d.maybe(alpha=[0.5, 1e-2], beta=[0.5, 1.0, 2.0], bias=[0.5, 2.0])
    d.tolerance = SUMS

    # onnx.reference takes only images, and counts their channels by the batch size.
    def formula():
        size, sums = d.get("size"), np.zeros_like(x)
        for c in range(x.shape[1]):
            sums[:, c] = (x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(1)
        return [x / (d.get("bias", 1) + d.get("alpha", 1e-4) / size * sums) ** d.get("beta", 0.75)]

    d.specified(formula)


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x = d.input(d.finite(d.shape(2, 4, empty=False), d.dtype()))
    classes = x.shape[1]
    labels = d.rng.integers(0, classes, x.shape[:1] + x.shape[2:])
    d.maybe(ignore_index=[0, -1, -100, classes], reduction=["none", "sum", "mean"])
    if d.get("ignore_index") is not None:
        labels[d.rng.random(labels.shape) < d.pick(0.3, 0.3, 1)] = d.get("ignore_index")
    if d.chance(0.05):
        labels.flat[0] = classes + 1
        d.invalid()
    d.input(labels.astype(d.dtype(1)))
    if d.chance():
        d.input(abs(d.finite([classes], x.dtype)))
    d.output_count = d.int(1, len(d.schema.outputs))
    d.tolerance = SUMS


@draws("LogCumSumExp")
def log_cum_sum_exp(d):
    x = d.input(d.values(d.shape(1, 3), d.dtype()))
    d.maybe(axis=[d.axis(x.ndim)])
    d.specified(lambda: [np.logaddexp.accumulate(x, d.get("axis", 0), "float64").astype(x.dtype)])


@draws("Det")
def det(d):
    d.input(d.finite([*d.shape(0, 2), *[d.int(1, 4)] * 2], d.dtype()))
    d.tolerance, d.is_exported = SUMS, False


@draws("GroupedMatMul")
def grouped_matmul(d):
    tokens, groups, inner, outer, dtype = d.pick(0, 1, 5, 70), *d.ints(3, 1, 5), d.dtype()
    d.maybe(transB=[0, 1])
    d.input(d.finite([tokens, inner], dtype))
    d.input(d.finite([groups, outer, inner] if d.get("transB") else [groups, inner, outer], dtype))
    chosen = d.rng.integers(-d.chance(0.1), groups, [tokens, d.size()])
    d.input(chosen.astype(d.dtype(2)))
    d.input(d.finite([groups, outer], dtype) if d.chance() else None)
    d.tolerance = SUMS
    if (chosen < 0).any():
        d.invalid()
