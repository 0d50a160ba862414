"""The layers for images: the parameters that they make, and the functions that they apply."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import nn, static
from support import Runner, assert_close, noise, variable

run = Runner()
VOLUMES, IMAGES, ROWS = (2, 4, 5, 6, 3), (2, 4, 6, 7), (2, 4, 7)
GIVEN = {"param_attr": paddle.ParamAttr(), "bias_attr": paddle.ParamAttr()}


def layer(kind, *args, **kwargs):
    return lambda x: kind(*args, **kwargs)(x)


def filtered(stem, *shape, bias=6):
    return {f"{stem}_0.w_0": shape, f"{stem}_0.b_0": (bias,)}


def normed(stem, size=4, *, statistics=False):
    parts = ["w_0", "b_0", "w_1", "w_2"][: 4 if statistics else 2]
    return {f"{stem}_0.{part}": (size,) for part in parts}


# The input's shape, the layer, its parameters in order, and the same as a function of those.
LAYERS = [
    (
        IMAGES,
        layer(nn.Conv2D, 4, 6, [3, 2], 2, 1, groups=2),
        filtered("conv2d", 6, 2, 3, 2),
        lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2),
    ),
    (
        ROWS,
        layer(nn.Conv1D, 4, 6, 3, padding=2, padding_mode="reflect", bias=False),
        {"conv1d_0.w_0": (6, 4, 3)},
        lambda x, w: F.conv1d(F.pad(x, [2, 2], "reflect", data_format="NCL"), w),
    ),
    (
        IMAGES,
        lambda x: nn.Conv2DTranspose(4, 6, 3, 2, output_padding=1, groups=2)(x, [13, 16]),
        filtered("conv2d_transpose", 4, 3, 3, 3),
        lambda x, w, b: F.conv2d_transpose(x, w, b, 2, output_padding=[0, 1], groups=2),
    ),
    (
        ROWS,
        layer(nn.Conv1DTranspose, 4, 6, 3, 2, 1, 1, 2),
        filtered("conv1d_transpose", 4, 3, 3),
        lambda x, w, b: F.conv1d_transpose(x, w, b, 2, 1, 1, groups=2),
    ),
    (
        IMAGES,
        lambda x: static.nn.conv2d(x, 6, 3, padding="SAME", act="swish", data_format="NHWC"),
        filtered("conv2d", 6, 7, 3, 3),
        lambda x, w, b: F.silu(F.conv2d(x, w, b, padding=1, data_format="NHWC")),
    ),
    (
        IMAGES,
        lambda x: static.nn.conv2d_transpose(x, 6, [12, 13], padding=1, stride=2),
        filtered("conv2d_transpose", 4, 6, 4, 3),
        lambda x, w, b: F.conv2d_transpose(x, w, b, 2, 1),
    ),
    (
        VOLUMES,
        layer(nn.Conv3D, 4, 6, [3, 2, 1], padding=1, padding_mode="replicate"),
        filtered("conv3d", 6, 4, 3, 2, 1),
        lambda x, w, b: F.conv3d(F.pad(x, [1] * 6, "replicate", data_format="NCDHW"), w, b),
    ),
    (
        VOLUMES,
        lambda x: nn.Conv3DTranspose(4, 6, 2, 2, groups=2)(x, [11, 12, 7]),
        filtered("conv3d_transpose", 4, 3, 2, 2, 2),
        lambda x, w, b: F.conv3d_transpose(x, w, b, 2, output_padding=[1, 0, 1], groups=2),
    ),
    (
        VOLUMES,
        layer(nn.AvgPool3D, [5, 6, 3], divisor_override=2),
        {},
        lambda x: x.sum([2, 3, 4], keepdim=True) / 2,
    ),
    (VOLUMES, layer(nn.Pad3D, 1), {}, lambda x: F.pad(x, [0] * 4 + [1] * 6)),
    (IMAGES, layer(nn.MaxPool2D, 3, 2, 1), {}, lambda x: F.max_pool2d(x, 3, 2, 1)),
    (ROWS, layer(nn.AdaptiveAvgPool1D, 1), {}, lambda x: x.mean(2, keepdim=True)),
    (IMAGES, layer(nn.Upsample, scale_factor=2), {}, lambda x: F.interpolate(x, [12, 14])),
    (IMAGES, layer(nn.Pad2D, 1, value=3), {}, lambda x: F.pad(x, [1] * 4, value=3)),
    (
        IMAGES,
        layer(nn.GroupNorm, 2, 4),
        normed("group_norm"),
        lambda x, w, b: F.group_norm(x, 2, 1e-5, w, b),
    ),
    (IMAGES, lambda x: static.nn.group_norm(x, 2), {}, lambda x: F.group_norm(x, 2)),
    (
        ROWS,
        layer(nn.InstanceNorm1D, 4),
        normed("instance_norm1d"),
        lambda x, w, b: F.layer_norm(x, 7) * w[:, None] + b[:, None],
    ),
    (
        IMAGES,
        lambda x: static.nn.instance_norm(x, **GIVEN),
        normed("instance_norm"),
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    ),
    (
        ROWS,
        lambda x: nn.BatchNorm1D(7, data_format="NLC").eval()(x),
        normed("batch_norm1d", 7, statistics=True),
        lambda x, w, b, mean, variance: (x - mean) / (variance + 1e-5).sqrt() * w + b,
    ),
    (
        IMAGES,
        layer(nn.BatchNorm, 4, "relu", is_test=True),
        normed("batch_norm", statistics=True),
        lambda x, w, b, mean, variance: F.relu(F.batch_norm(x, mean, variance, w, b)),
    ),
]


@pytest.mark.parametrize(("shape", "build", "parameters", "function"), LAYERS)
def test_parameters_and_result(shape, build, parameters, function):
    x = variable("x", [-1, *shape[1:]])
    y = build(x)
    made = static.default_main_program().all_parameters()
    assert [(p.name, p.shape) for p in made] == list(parameters.items())
    fetches = [y, function(x, *made)]
    run.startup()
    for seed, parameter in enumerate(made):
        parameter.set_value(abs(noise(*parameter.shape, seed=seed)))
    found, expected = run(fetches, x=noise(*shape))
    assert_close([found], [expected])


@pytest.mark.parametrize("build", [layer(nn.BatchNorm2D, 4), static.nn.batch_norm])
def test_batch_norm_follows_the_batch_in_training_only(build):
    y, images = build(variable("x", IMAGES)), noise(*IMAGES) * 2 + 1
    main = static.default_main_program()
    test = main.clone(for_test=True)
    _, pairs = paddle.optimizer.SGD(0.0).minimize(y.sum())
    assert len(pairs) == 2
    run.startup()
    run([y], x=images)
    (found,) = run([y.name], test, x=images)
    mean, variance = (p.get_value()[:, None, None] for p in main.all_parameters()[2:])
    assert_close([mean.ravel()], [0.1 * images.mean((0, 2, 3))])
    assert_close([found], [(images - mean) / np.sqrt(variance + 1e-5)])


def test_a_filter_starts_with_the_deviation_of_all_input_channels():
    convolution = nn.Conv2D(50, 200, 4, groups=2)
    run.startup()
    assert convolution.weight.get_value().std() == pytest.approx(0.05, 0.02)


@pytest.mark.parametrize(
    ("pattern", "mistake"),
    [
        ("in_channels, 4, does not divide", lambda x: nn.Conv2D(4, 6, 3, groups=3)),
        ("kernel_size must be 1 or 2 integers", lambda x: nn.Conv2D(4, 6, [3, 3, 3])),
        ("padding_mode", lambda x: nn.Conv2D(4, 6, 3, padding="SAME", padding_mode="reflect")),
        ("BatchNorm1D: it takes a rank", lambda x: nn.BatchNorm1D(4)(x)),
        ("channels of .* must be known", lambda x: static.nn.batch_norm(x, data_layout="NHWC")),
        ("needs filter_size", lambda x: static.nn.conv2d_transpose(x, 2)),
    ],
)
def test_a_mistake_names_its_cause_and_its_line(pattern, mistake):
    with pytest.raises(ValueError, match=f"(?s){pattern}.*built at test_image_layers.py"):
        mistake(variable("x", [2, 4, 6, -1]))
