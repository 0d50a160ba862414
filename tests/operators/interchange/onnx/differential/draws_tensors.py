"""Making, rearranging, cutting and indexing tensors."""

import math

import numpy as np
from onnx import helper, numpy_helper

from operators.interchange.onnx.differential.drawing import INT64, TYPES, draws


def data(d, *ranks, **options):
    """Adds an input whose elements are only moved, and returns its shape."""
    d.exact()
    return list(d.input(d.values(d.shape(*ranks, **options), d.dtype())).shape)


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def bound(d, size):
    """A position on an axis, or off it."""
    far = d.pick(INT64.min, INT64.min + 1, INT64.max, 2**31 - 1, -(2**31), 2**40)
    return far if d.chance(0.2) else d.int(-size - 3, size + 3)


# Making


@draws("Constant")
def constant(d):
    forms = {"value_float": 1.5, "value_floats": [0.1, -2.0], "value_int": INT64.min}
    forms |= {"value_ints": [INT64.max, INT64.min, 0]}
    dtype = d.pick(*TYPES.values()) if d.opset >= 9 else "float32"
    name = d.pick(*forms) if d.opset >= 12 and d.chance() else "value"
    d.set(**{name: forms.get(name, numpy_helper.from_array(d.values(d.shape(), dtype)))})
    d.exact()


@draws("ConstantOfShape")
def constant_of_shape(d):
    shape = d.shape()
    if shape and d.chance(0.1):
        shape[0] = -1
        d.invalid()
    d.setting("shape", shape)
    d.maybe(value=[numpy_helper.from_array(d.values([1], d.pick(*TYPES.values())))])
    d.exact()


@draws("Shape Size")
def shape_of(d):
    rank = len(data(d))
    d.maybe(start=[bound(d, rank)], end=[bound(d, rank)])


@draws("Range")
def range_of(d):
    dtype = d.dtype()
    if dtype.startswith("float"):
        start, step = d.pick(0, 0.1, -1.3, 5, 1000), d.pick(0.1, 0.3, -0.1, 1, -2.5, 0.7, 1 / 3)
        limit = start + step * d.pick(d.int(-2, 30), d.rng.uniform(-2, 30))
    else:
        info = np.iinfo(dtype)
        start = d.pick(0, 3, -7, info.min, info.max - 9, info.max // 3)
        step = d.pick(1, 2, -1, -3, info.max // 3, info.min // 4, info.max, info.min)
        limit = min(max(start + step * d.int(-2, 9) + d.int(-1, 1), info.min), info.max)
    if d.chance(0.05):
        step = 0
        d.invalid()
    start, limit, step = (d.input(np.array(each, dtype)).item() for each in (start, limit, step))
    if not dtype.startswith("float"):
        d.specified(lambda: [np.array(range(start, limit, step), dtype)])


@draws("EyeLike")
def eye_like(d):
    data(d, 2, 2)
    d.maybe(k=[d.int(-8, 8)], dtype=[type_number(each) for each in TYPES.values()])


@draws("Trilu")
def trilu(d):
    size = data(d, 2, 4)[-1]
    d.input(np.array(d.int(-size - 9, size + 9)) if d.chance(0.8) else None)
    d.maybe(upper=[0, 1])


@draws("OneHot")
def one_hot(d):
    depth, shape = d.int(1, 5), d.shape(1, 3)
    lowest = -depth - 2 if d.opset >= 11 else 0
    labels = d.rng.uniform(lowest, depth + 2, shape)
    labels = d.input(labels.astype(d.pick("int64", "int64", "int32", "float32")))
    d.input(np.full(d.pick([], [1]), depth, d.pick("int64", "int64", "float32")), sized=True)
    off, on = d.input(d.values([2], d.dtype(2), "plain"))
    d.maybe(axis=[d.axis(len(shape) + 1)])

    # onnx.reference does not cast the labels to integers, and cannot choose between bools.
    def formula():
        whole = labels.astype("int64")[..., None]
        hot = (whole == np.arange(depth)) | (whole + depth == np.arange(depth))
        return [np.moveaxis(np.where(hot, on, off), -1, d.get("axis", -1))]

    d.specified(formula)


@draws("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
def random(d):
    shape, dtype = d.pick([4000], [20, 1, 200], [0, 3]), "float32"
    if d.op.endswith("Like"):
        dtype = d.input(np.zeros(shape, d.pick("float32", "float64"))).dtype
    else:
        d.set(shape=shape)
    d.maybe(dtype=[1, 11], mean=[-3.0], scale=[0.1, 5.0], low=[-2.0], high=[0.5, 7.0], seed=[1.0])
    dtype = helper.tensor_dtype_to_np_dtype(d.get("dtype", type_number(dtype)))
    low, high = d.get("low", 0), d.get("high", 1)
    mean, deviation = d.get("mean", 0), d.get("scale", 1)
    if "Uniform" in d.op:
        mean, deviation = (low + high) / 2, (high - low) / math.sqrt(12)

    def check(y):
        assert (y.dtype, list(y.shape)) == (dtype, shape)
        if y.size:
            assert max(abs(y.mean() - mean), abs(y.std() - deviation)) < deviation / 10
            assert "Normal" in d.op or low <= y.min() <= y.max() <= high

    d.satisfies(check)


# Rearranging


@draws("Reshape")
def reshape(d):
    old = data(d)
    new = list(old)
    for _ in range(d.int(0, 3)):
        at = d.int(0, len(new))
        new[at : at + 2] = d.pick([math.prod(new[at : at + 2])], [1, *new[at : at + 2][::-1]])
    d.maybe(allowzero=[0, 1])
    if not d.get("allowzero"):
        if 0 in new:
            new = list(old)
        new = [
            0 if size in old[i : i + 1] and d.chance(0.3) else size for i, size in enumerate(new)
        ]
    if new and 0 not in old and d.chance():
        new[d.int(0, len(new) - 1)] = -1
    if 0 not in old and d.chance(0.05):
        new.append(41)
        d.invalid()
    d.maybe_declare_rank(len(new))
    d.setting("shape", new)


@draws("Flatten")
def flatten(d):
    rank = len(data(d, 1))
    d.maybe(axis=[d.axis(rank), rank])


@draws("Squeeze")
def squeeze(d):
    shape = data(d)
    ones = [d.signed(axis, len(shape)) for axis, size in enumerate(shape) if size == 1]
    if ones and d.chance():
        axes = d.rng.permutation(ones)[: d.int(1, len(ones))].tolist()
        d.maybe_declare_rank(len(shape) - len(axes))
        d.setting("axes", axes)
    elif len(ones) < len(shape) and 0 not in shape and d.chance(0.1):
        d.setting("axes", [next(axis for axis, size in enumerate(shape) if size != 1)])
        d.invalid()
    else:
        d.maybe_declare_rank(len(shape) - len(ones))
        if not d.output_ports and any(d.declared.get("x0", shape)[axis] is None for axis in ones):
            d.invalid()  # Nothing in the file tells the rank, and ours are fixed.


@draws("Unsqueeze")
def unsqueeze(d):
    added = d.int(1, 3)
    rank = len(data(d, 0, 3)) + added
    d.maybe_declare_rank(rank)
    d.setting("axes", [d.signed(int(axis), rank) for axis in d.rng.permutation(rank)[:added]])


@draws("Transpose")
def transpose(d):
    if rank := len(data(d, 0, 5)):
        d.maybe(perm=[d.rng.permutation(rank).tolist()])


@draws("Expand")
def expand(d):
    shape = d.shape()
    x, wanted = d.input(d.values(d.broadcastable(shape), d.dtype())), d.broadcastable(shape)
    d.maybe_declare_rank(max(x.ndim, len(wanted)))
    d.setting("shape", wanted)
    d.exact()


@draws("Tile")
def tile(d):
    counts = [d.pick(0, 1, 1, 1, 2, 2, 3) for _ in data(d)]
    if counts and d.chance(0.05):
        counts[0] = -1
        d.invalid()
    d.input(np.array(counts, "int64"))


@draws("Concat")
def concat(d):
    shape = data(d, 1)
    d.set(axis=d.axis(len(shape)))
    for _ in range(d.int(0, 3)):
        shape[d.get("axis")] = d.int(0, 3)
        d.input(d.values(shape, d.arrays["x0"].dtype))


@draws("DepthToSpace SpaceToDepth")
def blocks(d):
    block, (batch, channels, height, width) = d.int(1, 3), d.shape(4, 4)
    shape = [batch, channels * block**2, height, width]
    if d.op == "SpaceToDepth":
        shape = [batch, channels, height * block, width * block]
    if block > 1 and 0 not in shape and d.chance(0.1):
        shape[2 if d.op == "SpaceToDepth" else 1] += 1
        d.invalid()
    d.input(d.values(shape, d.dtype()))
    d.set(blocksize=block)
    d.maybe(mode=["DCR", "CRD"])
    d.exact()


# Cutting and padding


@draws("Split")
def split(d):
    shape = d.shape(1)
    d.maybe(axis=[d.axis(len(shape))])
    axis, count = d.get("axis", 0), d.int(1, 4)
    lengths = d.ints(count, 0, 3) if d.chance() else None
    shape[axis] = sum(lengths) if lengths else count * d.int(1, 3)
    if lengths is None and d.has("num_outputs"):
        shape[axis] -= d.int(0, min(count, shape[axis] // count) - 1)
        d.set(num_outputs=count)
    elif count > 1 and d.chance(0.15):
        shape[axis] += 1
        d.invalid()
    d.input(d.values(shape, d.dtype()))
    if d.has("split"):
        d.setting("split", lengths)
    else:
        d.input(lengths)
    d.output_count = count
    d.exact()


@draws("Slice")
def slice_of(d):
    shape = data(d, 1)
    named = d.axes(len(shape), 1) if d.chance(0.7) else None
    axes = named or range(d.int(1, len(shape)))
    starts, ends = ([bound(d, shape[axis]) for axis in axes] for _ in range(2))
    steps = [d.pick(1, 1, 2, 3, -1, -1, -2, 9, -9, INT64.max, INT64.min) for _ in axes]
    if d.opset < 10 or d.chance(0.3):
        steps = None
    elif d.chance(0.05):
        steps[0] = 0
        d.invalid()
    dtype = "int32" if d.opset >= 10 and d.chance(0.2) else "int64"
    info = np.iinfo(dtype)
    for name, numbers in {"starts": starts, "ends": ends, "axes": named, "steps": steps}.items():
        d.setting(name, numbers and [min(max(n, info.min), info.max) for n in numbers], dtype)

    if any(step < 0 and end >= 2**31 - 1 for step, end in zip(steps or [], ends, strict=False)):
        d.departs("Going backward, it takes the largest integer for an end before the axis.")

    # onnx.reference slices as NumPy does, which takes nothing from a start before the axis.
    def formula():
        x = d.arrays["x0"]
        for axis, start, end, step in zip(axes, starts, ends, steps or [1] * 4, strict=False):
            size, back = shape[axis], step < 0
            start = min(max(start + size * (start < 0), 0), size - back)
            end = min(max(end + size * (end < 0), -back), size - back)
            x = x.take(np.array(range(start, end, step), "int64"), axis)
        return [x]

    d.specified(formula)


@draws("Pad")
def pad(d):
    d.maybe(mode=["constant", "reflect", "edge"] + ["wrap"] * (d.opset >= 19))
    mode = d.get("mode", "constant")
    shape = data(d, 1, empty=mode == "constant")
    x = d.arrays["x0"]
    named = d.axes(len(shape), 1) if d.takes("axes") and d.chance() else None
    axes = named or range(len(shape))
    amounts = []
    for axis in axes:
        spare = shape[axis] - (mode != "constant")
        before = d.pick(0, d.int(0, 3), d.int(-spare, 9))
        amounts.append((before, d.pick(0, d.int(0, 3), d.int(-spare - min(before, 0), 9))))
    pads = [pair[side] for side in (0, 1) for pair in amounts]
    fill = d.values([], x.dtype if d.opset >= 11 else "float32").item() if d.chance(0.7) else None
    if d.has("pads"):
        d.set(pads=pads)
    else:
        d.input(pads)
    d.setting("value", fill, x.dtype)
    if mode == "reflect" and "x0" in d.declared and max(pads) >= min(shape):
        d.declared["x0"] = shape  # Otherwise we reflect only once, as ONNX Runtime does.
    if named:
        d.input(np.array(named, d.pick("int32", "int64")), sized=True)

    # onnx.reference takes no negative amounts.
    def formula():
        cuts, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
        for axis, (before, after) in zip(axes, amounts, strict=True):
            cuts[axis] = slice(max(-before, 0), shape[axis] + min(after, 0))
            widths[axis] = (max(before, 0), max(after, 0))
        more = {"constant_values": np.array(fill or 0, x.dtype)} if mode == "constant" else {}
        return [np.pad(x[tuple(cuts)], widths, mode, **more)]

    d.specified(formula)


@draws("CenterCropPad")
def center_crop_pad(d):
    rank = len(data(d, 1))
    d.maybe(axes=[d.axes(rank, 1)])
    d.input(np.array(d.ints(len(d.get("axes", range(rank))), 1, 9), d.dtype(1)))


# Indexing


def indices(d, shape, size):
    """Positions on an axis of this size. Now and then one is off it."""
    found = np.asarray(d.rng.integers(-size if d.opset >= 11 else 0, max(size, 1), shape))
    if found.size and d.chance(0.05):
        found.flat[0] = d.pick(size, -size - 1, 2**31 - 1)
        d.invalid()
    return found


@draws("Gather")
def gather(d):
    shape = data(d, 1, empty=False)
    d.maybe(axis=[d.axis(len(shape))])
    d.input(indices(d, d.shape(0, 2), shape[d.get("axis", 0)]).astype(d.dtype(1)))


def choose_reduction(d):
    """Whether two updates may go to one place."""
    since = {"none": 16, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
    if d.arrays["x0"].dtype != bool:
        d.maybe(reduction=[name for name, opset in since.items() if d.opset >= opset])
    return d.get("reduction", "none") != "none"


@draws("GatherElements Scatter ScatterElements")
def elements(d):
    x = d.input(d.finite(d.shape(1, empty=False), d.dtype()))
    d.maybe(axis=[d.axis(x.ndim)])
    axis = d.get("axis", 0)
    shape = [d.pick(size, size, d.int(0, size)) for size in x.shape]
    if d.op == "GatherElements" or choose_reduction(d):
        shape[axis] = d.size()
        places = indices(d, shape, x.shape[axis])
    else:
        order = d.rng.random([*shape[:axis], x.shape[axis], *shape[axis:][1:]]).argsort(axis)
        places = order.take(range(shape[axis]), axis) - d.signed(0, -x.shape[axis])
    d.input(places.astype(d.dtype(1)))
    if d.op != "GatherElements":
        d.input(d.finite(shape, x.dtype))


@draws("GatherND")
def gather_nd(d):
    shape = data(d, 1, empty=False)
    d.maybe(batch_dims=[d.int(0, len(shape) - 1)])
    batch = d.get("batch_dims", 0)
    outer = shape[:batch] + d.shape(0, 2)
    columns = [indices(d, outer, size) for size in shape[batch : d.int(batch + 1, len(shape))]]
    d.input(np.stack(columns, -1).astype(d.dtype(1)))
    d.maybe_declare_rank(len(outer) + len(shape) - batch - len(columns))
    if "x1" in d.declared and not d.output_ports:
        d.declared["x1"][-1] = len(columns)


@draws("ScatterND")
def scatter_nd(d):
    x = d.input(d.finite(d.shape(1, empty=False), d.dtype()))
    depth, outer = d.int(0, x.ndim), d.shape(0, 2)
    rows = math.prod(x.shape[:depth])
    if choose_reduction(d):
        flat = d.rng.integers(0, rows, outer)
    else:
        outer = outer if math.prod(outer) <= rows else [rows]
        flat = d.rng.permutation(rows)[: math.prod(outer)].reshape(outer)
    places = np.zeros([*outer, depth], d.dtype(1))
    for axis in range(depth):
        size = x.shape[axis]
        places[..., axis] = flat // math.prod(x.shape[axis + 1 : depth]) % size - d.pick(0, size)
    d.input(places)
    d.input(d.finite(outer + list(x.shape[depth:]), x.dtype))


@draws("NonZero")
def nonzero(d):
    if not data(d):
        d.departs("It gives the element of a 0-d value a coordinate.")


@draws("Compress")
def compress(d):
    shape = data(d, 1)
    d.maybe(axis=[d.axis(len(shape))])
    size = math.prod(shape) if d.get("axis") is None else shape[d.get("axis")]
    d.input(d.values([d.pick(size, d.int(0, size))], "bool"))


@draws("ReverseSequence")
def reverse_sequence(d):
    shape, time = data(d, 2), d.int(0, 1)
    d.set(time_axis=time, batch_axis=1 - time)
    lengths = d.rng.integers(0, shape[time] + 1, shape[1 - time])
    if 0 not in shape and d.chance(0.1):
        lengths[0] = d.pick(-1, shape[time] + 1)
        d.invalid()
    d.input(lengths)


@draws("Unique")
def unique(d):
    shape = d.shape(1, 3, empty=False)
    d.input(d.values(shape, d.dtype(), "plain ties ties"))
    d.maybe(axis=[d.axis(len(shape))], sorted=[0, 1])
    d.output_count = d.int(1, 4)


@draws("Bernoulli")
def bernoulli(d):
    chances = d.input(np.tile(np.array([0, 0.2, 0.7, 1], d.dtype()), [2000, 1]))
    d.maybe(dtype=[1, 7, 9], seed=[1.0])
    dtype = helper.tensor_dtype_to_np_dtype(d.get("dtype", type_number(chances.dtype)))

    def check(y):
        assert (y.dtype, y.shape) == (dtype, chances.shape) and np.isin(y, [0, 1]).all()
        np.testing.assert_allclose(y.mean(0), chances[0], atol=0.06)

    d.satisfies(check)


@draws("Multinomial")
def multinomial(d):
    chances = d.rng.dirichlet([1, 1, 1], 2)
    d.input((np.log(chances) + d.pick(0, 500)).astype(d.dtype()))
    d.set(sample_size=2000)
    d.maybe(dtype=[6, 7], seed=[1.0])

    def check(y):
        assert (y.dtype, y.shape) == (helper.tensor_dtype_to_np_dtype(d.get("dtype", 6)), (2, 2000))
        np.testing.assert_allclose((y[..., None] == range(3)).mean(1), chances, atol=0.06)

    d.satisfies(check)
