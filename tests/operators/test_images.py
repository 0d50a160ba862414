"""Convolution, pooling and batch norm beyond their declarations: random geometry, and state."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from oarlock.utils import call_op
from operators import images
from operators.harness import TUNED, Function, assert_close, cpu_isa
from support import Runner, assert_same_bytes, noise, variable


def assert_same_bits(function, arrays, weights, expected):
    """On any number of threads, and with any instruction set that has FMA."""
    feed = {f"x{i}": a for i, a in enumerate(arrays)} | {f"w{i}": w for i, w in enumerate(weights)}
    for isa, threads in zip([isa for isa in TUNED if isa != "portable"] * 2, (1, 7), strict=False):
        with cpu_isa(isa):
            found = static.Executor(num_threads=threads).run(
                function.program, feed, function.outputs
            )
        assert [a.tobytes() for a in found] == [a.tobytes() for a in expected], (isa, threads)


@pytest.mark.parametrize("seed", range(60))
def test_random_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    groups, channels, filters = [(1, 1, 1), (3, 1, 1), (1, 3, 1), (1, 1, 1)][seed % 4]
    if seed % 4 == 3:
        groups = rng.integers(2, 40)
    else:
        channels, filters = rng.choice([1, 3, 8, 32, 45, 70], 2) // groups + (groups > 1)
    plain = seed % 3 == 0
    kernel = (3, 3) if plain else rng.integers(1, 6, 2)
    window = {
        "stride": [1, 1] if plain else rng.integers(1, 4, 2).tolist(),
        "padding": rng.integers(0, 4, 4).tolist(),
        "dilation": [1, 1] if plain else rng.integers(1, 3, 2).tolist(),
        "groups": int(groups),
    }
    dtype = "float64" if seed % 5 == 0 else "float32"
    size = rng.integers(9, rng.choice([12, 45]), 2)
    x = rng.normal(size=(rng.integers(1, 6), groups * channels, *size)).astype(dtype)
    w = rng.normal(size=(groups * filters, channels, *kernel)).astype(dtype)
    check_convolution(rng, x, w, **window)


def check_convolution(rng, x, w, **window):
    dtype, size, kernel = x.dtype, x.shape[2:], w.shape[2:]
    y = images.conv(x.astype("float64"), w, **window)
    dy = rng.normal(size=y.shape).astype(dtype)
    exact = dy.astype("float64")
    expected = [
        y,
        images.conv_transpose(exact, w, size, **window),
        images.conv_weights(x, exact, kernel, **window),
    ]

    convolve = F.conv2d if x.ndim == 4 else F.conv3d
    function = Function(lambda x, w: convolve(x, w, **window), [x, w], gradient=True)
    for isa in reversed(TUNED):
        found = function(x, w, weights=[dy], isa=isa)
        for got, wanted in zip(found, expected, strict=True):
            atol = 40 * np.finfo(dtype).eps * np.abs(wanted).max()
            assert_close(got, wanted.astype(dtype), (x.shape, w.shape, window, isa), atol=atol)
    assert_same_bits(function, [x, w], [dy], found)
    alone = Function(lambda x, w: convolve(x, w, **window), [x[-1:], w], gradient=True)
    assert_same_bytes(alone(x[-1:], w, weights=[dy[-1:]], isa=isa)[:2], [a[-1:] for a in found[:2]])


# The shapes of the input and the weights, and the stride, padding and dilation of each axis.
AWKWARD = {
    "a window as wide as the image": ((2, 1, 40, 70), (48, 1, 3, 70), [1, 1], [0, 0], [1, 1]),
    "frames of a signal": ((3, 1, 4000, 1), (270, 1, 300, 1), [160, 1], [77, 0], [1, 1]),
    "frames of a row": ((1, 2, 1, 9000), (40, 2, 1, 50), [1, 20], [0, 9], [1, 1]),
    "patches": ((3, 3, 50, 66), (40, 3, 16, 16), [16, 16], [0, 0], [1, 1]),
    "a stem": ((1, 3, 200, 90), (64, 3, 7, 7), [2, 2], [3, 3], [1, 1]),
    "dilated patches in groups": ((2, 40, 21, 23), (140, 20, 3, 2), [3, 4], [2, 1], [2, 3]),
    "too many strides to sweep": ((2, 2, 130, 140), (3, 2, 2, 3), [100, 110], [1, 1], [1, 1]),
    "one window": ((70, 20, 4, 4), (50, 20, 4, 4), [1, 1], [0, 0], [1, 1]),
    "one filter": ((2, 37, 30, 150), (1, 37, 3, 3), [1, 1], [1, 1], [1, 1]),
    "a blur": ((2, 3, 70, 300), (3, 1, 7, 5), [1, 1], [3, 0], [1, 1]),
    "a long filter": ((2, 1, 9000, 1), (2, 1, 301, 1), [3, 1], [150, 0], [1, 1]),
    "small groups": ((5, 60, 14, 15), (75, 4, 3, 3), [1, 1], [2, 1], [2, 1]),
    "a multiplier": ((2, 20, 41, 60), (40, 1, 5, 5), [2, 2], [2, 2], [1, 1]),
    "one pixel": ((9, 40, 1, 1), (33, 40, 3, 3), [1, 1], [1, 1], [1, 1]),
    "a dilation past the image": ((3, 6, 5, 40), (2, 6, 3, 3), [1, 1], [8, 8], [8, 8]),
    "only padding": ((2, 20, 1, 3), (20, 20, 1, 2), [4, 1], [2, 0], [1, 1]),
    "a volume": ((2, 9, 7, 10, 11), (25, 9, 3, 3, 3), [1, 1, 1], [1, 1, 1], [1, 1, 1]),
    "a volume in groups": ((2, 6, 9, 8, 7), (9, 2, 2, 3, 2), [3, 2, 1], [2, 0, 1], [2, 1, 2]),
    "the slices of a volume": ((2, 4, 3, 8, 7), (5, 4, 1, 3, 3), [1, 1, 2], [0, 1, 1], [1, 1, 1]),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", AWKWARD)
def test_convolutions_that_would_waste_lanes(name, dtype):
    rng = np.random.default_rng(0)
    *shapes, stride, padding, dilation = AWKWARD[name]
    x, w = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    window = {"stride": stride, "padding": np.repeat(padding, 2).tolist(), "dilation": dilation}
    check_convolution(rng, x, w, groups=x.shape[1] // w.shape[1], **window)


@pytest.mark.parametrize("name", [name for name in AWKWARD if "volume" not in name])
def test_their_epilogues_change_no_value(name):
    *shapes, stride, padding, dilation = AWKWARD[name]
    x, w = (noise(*shape) / 8 for shape in shapes)

    def layer(x, w):
        inner = paddle.tanh(x.transpose([0, 2, 3, 1]) * 2)
        y = F.conv2d(inner, w, None, stride, padding, dilation, x.shape[1] // w.shape[1], "NHWC")
        return paddle.tanh(y)

    function = Function(layer, [x, w], gradient=True)
    dy = noise(*function.outputs[0].shape)
    fused, plain = (function(x, w, weights=[dy], fusion=fusion) for fusion in (True, False))
    for got, wanted in zip(fused, plain, strict=True):
        assert_close(got, wanted, atol=1e-5 * np.abs(wanted).max())


def test_a_nan_reaches_only_the_weights_that_meet_it():
    x, w = np.ones((1, 8, 20, 30), "float32"), np.ones((1, 8, 3, 3), "float32")
    x[0, 2, 9, 0] = np.nan
    dy = np.ones((1, 1, 18, 28), "float32")
    *_, dw = Function(F.conv2d, [x, w], gradient=True)(x, w, weights=[dy])
    np.testing.assert_array_equal(dw, images.conv_weights(x, dy, (3, 3)))


@pytest.mark.parametrize("seed", range(12))
def test_pooling_of_any_rank_with_indices(seed):
    rng = np.random.default_rng(seed)
    axes, dtype = seed % 3 + 1, ["float32", "float64"][seed % 2]
    kernel = rng.integers(1, 4, axes)
    window = (kernel.tolist(), rng.integers(1, 4, axes).tolist(), rng.integers(0, kernel.repeat(2)))
    x = rng.integers(0, 4, (3, rng.integers(1, 30), *rng.integers(4, 14, axes))).astype(dtype)
    x.flat[::97] = np.nan
    maximum, mean = (getattr(F, f"{kind}_pool{axes}d") for kind in ("max", "avg"))
    y, places = Function(lambda x: maximum(x, *window, return_mask=True), [x])(x)
    np.testing.assert_array_equal(y, images.max_pool(x, *window))
    np.testing.assert_array_equal(places, images.max_places(x, *window))
    dy = rng.integers(-9, 9, y.shape).astype(dtype)
    _, dx = Function(lambda x: maximum(x, *window), [x], gradient=True)(x, weights=[dy])
    np.testing.assert_array_equal(dx, images.spread_maxima(x, dy, *window))
    assert_close(Function(lambda x: mean(x, *window), [x])(x)[0], images.avg_pool(x, *window))


@pytest.mark.parametrize(("kernel", "dilations"), [([3, 2], [2, 3]), ([9, 5], [1, 1])])
def test_dilated_and_wide_max_pooling(kernel, dilations):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, (4, 21, 30, 31)).astype("float32")
    window = {"kernel": kernel, "strides": [2, 1], "padding": [2, 1, 0, 2], "dilations": dilations}
    y = images.max_pool(x, *window.values())
    dy = rng.integers(-9, 9, y.shape).astype("float32")
    function = Function(lambda x: call_op("max_pool", x, **window), [x], gradient=True)
    assert_same_bits(function, [x], [dy], [y, images.spread_maxima(x, dy, *window.values())])


@pytest.mark.parametrize(
    ("resize", "numpy"),
    [
        (
            lambda x: F.interpolate(x, [9, 50, 21], mode="trilinear"),
            lambda x: images.resize_linearly(x, [9, 50, 21], False),
        ),
        (
            lambda x: F.adaptive_avg_pool3d(x, [2, 7, 3]),
            lambda x: images.adaptive_pool(x, [2, 7, 3], np.mean),
        ),
        (
            lambda x: F.adaptive_avg_pool1d(x.flatten(2), 7),
            lambda x: images.adaptive_pool(x.reshape(2, 13, -1), [7], np.mean),
        ),
        (
            lambda x: F.adaptive_max_pool3d(x, [1, 7, 4]),
            lambda x: images.adaptive_pool(x, [1, 7, 4], np.max),
        ),
    ],
)
def test_resizing_large_volumes(resize, numpy):
    x = noise(2, 13, 5, 30, 40)
    function = Function(resize, [x], gradient=True)
    dy = noise(*function.outputs[0].shape)
    found = function(x, weights=[dy])
    assert_close(found[0], numpy(x), atol=1e-4)
    assert_close(found[1], function(x, weights=[dy], isa="reference")[1])
    assert_same_bits(function, [x], [dy], found)


@pytest.mark.parametrize("seed", range(20))
def test_random_max_pooling_gives_ties_to_the_first(seed):
    rng = np.random.default_rng(seed)
    kernel = rng.integers(1, 5, 2)
    window = (kernel.tolist(), rng.integers(1, 5, 2).tolist(), rng.integers(0, kernel.repeat(2)))
    x = rng.integers(0, 4, (3, rng.integers(1, 40), *rng.integers(4, 30, 2))).astype("float32")
    y = images.max_pool(x, *window)
    dy = rng.integers(-9, 9, y.shape).astype("float32")
    function = Function(lambda x: F.max_pool2d(x, *window), [x], gradient=True)
    expected = [y, images.spread_maxima(x, dy, *window)]
    assert_same_bits(function, [x], [dy], expected)
    for got, wanted in zip(function(x, weights=[dy], isa="reference"), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(("pooled", "window"), [((4, 2), (3, 4)), ((1, 1), (12, 8))])
def test_adaptive_max_pooling_gives_ties_to_the_first(pooled, window):
    rng = np.random.default_rng(0)
    x, dy = (rng.integers(0, 3, (2, 9, *size)).astype("float32") for size in ((12, 8), pooled))
    _, dx = Function(lambda x: F.adaptive_max_pool2d(x, pooled), [x], gradient=True)(
        x, weights=[dy]
    )
    np.testing.assert_array_equal(dx, images.spread_maxima(x, dy, window, window))


def test_ceil_mode_keeps_a_last_window_that_starts_in_the_padding(run):
    x = static.data("x", [1, 1, 5], "float32")
    means = [F.avg_pool1d(x, 2, 2, 1, exclusive, ceil_mode=True) for exclusive in (True, False)]
    found = run(means, x=np.arange(1, 6, dtype="float32").reshape(1, 1, 5))
    assert [a.ravel().tolist() for a in found] == [[1, 2.5, 4.5, 0], [0.5, 2.5, 4.5, 0]]


def test_the_maximum_of_a_window_that_misses_the_image_is_the_lowest_float(run):
    x = static.data("x", [1, 1, -1], "float32")
    pooled = F.max_pool1d(x, 1, 3, ceil_mode=True, return_mask=True)
    y, places = run(pooled, x=np.float32([[[-1, -2, -3]]]))
    assert (y.tolist(), places.tolist()) == ([[[-1, np.finfo("float32").min]]], [[[0, -1]]])


@pytest.mark.parametrize("op", ["max_pool", "avg_pool"])
def test_no_window_at_all_gives_a_gradient_of_zeros(op, run):
    x = static.data("x", [1, 2, -1], "float32")
    x.stop_gradient = False
    y = call_op(op, x, kernel=[5, 1], strides=[2, 1], trim=True)
    y, dx = run([y, *static.gradients(y.sum(), x)], x=np.ones((1, 2, 3), "float32"))
    assert (y.shape, dx.tolist()) == ((1, 2, 0), [[[0] * 3] * 2])


@pytest.mark.parametrize(
    ("build", "numbers"),
    [
        (lambda x, n: F.adaptive_avg_pool2d(x, n), [3, 2]),
        (lambda x, n: F.adaptive_max_pool1d(x[0], n), [3]),
        (lambda x, n: F.conv2d_transpose(x, x[..., :3, :3], stride=2, output_size=n), [10, 11]),
        (
            lambda x, n: F.conv1d_transpose(
                x[0], x[0, :, :2].tile([2, 1, 1]), None, 3, output_size=n
            ),
            [18],
        ),
        (lambda x, n: F.pad(x, n, "reflect"), [1, 2, 0, 3]),
        (lambda x, n: F.pad(x, n, value=7), [-1, 2, 0, -3]),
        (lambda x, n: x[..., :1].expand(n), [3, -1, 2, -1, 6]),
    ],
)
def test_fed_sizes_give_what_fixed_ones_do(build, numbers, run):
    x, n = static.data("x", [2, 2, 4, 5]), static.data("n", [len(numbers)], "int32")
    image = np.random.default_rng(0).normal(size=x.shape).astype("float32")
    fed, fixed = run([build(x, n), build(x, numbers)], x=image, n=np.int32(numbers))
    assert_close(fed, fixed)


@pytest.mark.parametrize(
    ("amounts", "mode", "message"),
    [([-2, -2], "constant", "cuts more than the axis has"), ([-3, 1], "circular", "an empty axis")],
)
def test_fed_padding_is_checked(amounts, mode, message, run):
    y = F.pad(static.data("x", [3]), static.data("n", [2], "int64"), mode)
    with pytest.raises(ValueError, match=message):
        run([y], x=np.zeros(3, "float32"), n=np.array(amounts))


def test_t2_batch_norm_in_test_mode(run):
    x = static.data("x", [-1, 1], "float32")
    x.stop_gradient = False
    mean, variance, scale, bias = (paddle.full([1], n, "float32") for n in (1, 4, 3, 0.5))
    y = F.batch_norm(x, mean, variance, scale, bias, epsilon=0)
    for others in ([], [[100], [-7]]):
        found, slope = run([y, *static.gradients(y, x)], x=np.array([[5], *others], "float32"))
        assert (found[0, 0], slope[0, 0]) == (6.5, 1.5)


def test_training_moves_the_running_statistics_and_a_test_clone_uses_them():
    x = static.data("x", [-1, 1], "float32")
    mean, variance = (static.create_global_var([1], n, "float32", True) for n in (0, 1))
    y = F.batch_norm(x, mean, variance, training=True, epsilon=0)
    main = static.default_main_program()
    exe = static.Executor()
    exe.run(static.default_startup_program())

    def step(program, batch):
        (found,) = exe.run(program, {"x": np.array(batch, "float32").reshape(-1, 1)}, [y])
        scope = static.global_scope()
        state = [np.array(scope.find_var(v.name).get_tensor()).item() for v in (mean, variance)]
        return [*found.ravel(), *state]

    assert step(main, [1, 5]) == pytest.approx([-1, 1, 0.3, 1.3])
    assert step(main.clone(for_test=True), [2]) == pytest.approx([1.7 / 1.3**0.5, 0.3, 1.3])
    assert step(main, []) == pytest.approx([0.3, 1.3])


@pytest.mark.parametrize("between_convolutions", [False, True])
def test_resizing_keeps_the_layout_that_it_finds(between_convolutions):
    feed = {"x": noise(2, 8, 12, 12), "w": noise(8, 8, 3, 3)}
    x, w = (variable(name, value.shape) for name, value in feed.items())
    h = F.conv2d(x, w) if between_convolutions else x
    h = F.adaptive_max_pool2d(F.interpolate(h, [30, 30], mode="bilinear"), 17)
    loss = F.adaptive_avg_pool2d(h, 7).flatten(1).square().sum()
    plan = Runner().explain(static.gradients(loss, w if between_convolutions else x), **feed)
    copies = sum(i.kernel == "copy" for i in plan.instructions)
    assert copies <= (3 if between_convolutions else 0), str(plan)


def test_layouts_change_only_at_the_edges():
    def conv(x, filters, **window):
        return F.conv2d(
            x, paddle.create_parameter([filters, x.shape[1], 3, 3], "float32"), **window
        )

    h = F.relu(conv(static.data("x", [4, 3, 16, 16], "float32"), 8, padding=1))
    bias = paddle.create_parameter([8], "float32").reshape([1, 8, 1, 1])
    gated = (conv(h, 8, padding=1) + bias) * F.sigmoid(h.mean([2, 3], keepdim=True))
    h = F.max_pool2d(paddle.concat([gated + h, h[:, :4]], 1), 2)
    loss = F.adaptive_avg_pool2d(F.relu(conv(h, 8)), 1).sum()
    paddle.optimizer.SGD(0.1).minimize(loss)
    feed = {"x": np.zeros([4, 3, 16, 16], "float32")}
    plan = static.Executor().explain(static.default_main_program(), feed, [loss])
    assert sum(i.kernel == "copy" for i in plan.instructions) <= 2, plan


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, w: F.conv2d(x, w[:, :2]), "4 channels, but the weights take 2"),
        (lambda x, w: F.conv2d(x, w[:, :1], groups=4), "6 filters do not divide into 4"),
        (lambda x, w: F.conv2d(x, w, dilation=3), "window of 7 does not fit a size of 5"),
        (lambda x, w: F.conv2d(x, w, stride=0), "strides must be"),
        (lambda x, w: F.conv2d(x, w, padding=[1, 2, 3]), "does not suit 2 spatial axes"),
        (lambda x, w: F.conv2d(x, w, padding=-1), "padding must be"),
        (lambda x, w: F.conv2d(x, w, w[0, 0, 0]), "one element for each channel"),
        (lambda x, w: F.conv2d(x[0], w), "rank of 4"),
        (lambda x, w: F.conv2d_transpose(x, w[:4], output_size=9), "cannot have the size"),
        (
            lambda x, w: F.conv3d(x[:, :, None], w[:, :2, None]),
            "4 channels, but the weights take 2",
        ),
        (
            lambda x, w: F.conv3d(x[:, :, None], w[..., None]),
            "window of 3 does not fit a size of 1",
        ),
        (
            lambda x, w: F.conv3d_transpose(x[..., None], w[:4, ..., None], output_size=[9, 7, 1]),
            "cannot have that depth",
        ),
        (lambda x, w: F.max_pool2d(x, 2, data_format="HWCN"), "no data_format"),
        (lambda x, w: F.avg_pool2d(x, -1), "window cannot have"),
        (lambda x, w: F.group_norm(x, 3), "do not divide into 3 groups"),
        (lambda x, w: F.interpolate(x, 3, 2), "either size or scale_factor"),
        (lambda x, w: F.interpolate(x, 3, mode="linear"), "no mode 'linear'"),
        (lambda x, w: F.pad(x, [5, 0, 0, 0], "reflect"), "too short to pad by 5"),
    ],
)
def test_bad_arguments_name_their_cause(build, message):
    with pytest.raises(ValueError, match=message + r"(?s:.*)built at test_images"):
        build(static.data("x", [-1, 4, 5, 5]), static.data("w", [6, 4, 3, 3]))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", 0.0),
        ("int64", -(2**53)),
        ("int64", 2**53 + 1),
        ("int64", -(2**63)),
        ("int64", 2**63 - 1),
        ("int32", -2.5),
        ("uint8", 255),
        ("bool", True),
    ],
)
def test_padding_fills_with_any_type(dtype, value, run):
    x = np.array([[0, 1, 0], [1, 0, 1]], dtype)
    y = F.pad(static.data("x", [-1, 3], dtype), [0, 1, 2, 0], value=value)
    assert_same_bytes(run([y], x=x), [np.pad(x, [(0, 1), (2, 0)], constant_values=value)])


@pytest.mark.parametrize(
    ("dtype", "value"), [("uint8", -1), ("int32", 2**31), ("int64", np.nan), ("int64", 2**63)]
)
def test_padding_refuses_a_value_that_would_change(dtype, value):
    with pytest.raises(ValueError, match="cannot hold"):
        F.pad(static.data("x", [2], dtype), [1, 1], value=value)


@pytest.mark.parametrize("seed", range(12))
def test_winograd_convolutions_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    channels, filters = [(24, 24), (64, 130), (270, 31), (33, 270)][seed % 4]
    size = rng.integers(12, 20 if seed else 60, 2)
    dtype = "float64" if seed % 3 == 2 else "float32"
    x = rng.normal(size=(6, channels, *size)).astype(dtype)
    w = rng.normal(size=(filters, channels, 3, 3)).astype(dtype)
    padding = rng.integers(0, 4, 4).tolist()
    check_convolution(rng, x, w, stride=[1, 1], padding=padding, dilation=[1, 1], groups=1)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x, w = np.ones((4, 32, 16, 16), "float32"), np.ones((32, 32, 3, 3), "float32")
    x[1, 5, 7, 8] = np.nan
    (y,) = Function(F.conv2d, [x, w])(x, w)
    expected = np.full((4, 32, 14, 14), 288, "float32")
    expected[1, :, 5:8, 6:9] = np.nan
    np.testing.assert_array_equal(y, expected)
