"""What the native back end folds and packs, held against the program as it was saved."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import inference, static
from support import Runner, assert_close, assert_same_bytes, noise, parameter


def weight(*shape, seed=0):
    return parameter(noise(*shape, seed=seed) / np.sqrt(np.prod(shape[1:])))


def norm(y, layout="NCHW"):
    channels = y.shape[-1 if layout == "NHWC" else 1]
    mean, variance, scale, bias = (weight(channels, seed=seed) for seed in range(4))
    return F.batch_norm(y, mean, variance * variance + 0.1, scale, bias, data_format=layout)


def bias_then_norm(x):
    return norm(F.conv2d(x, weight(6, 4, 3, 3), padding=1) + weight(6).reshape([1, 6, 1, 1]))


def scales_and_shifts(x):
    y = F.conv2d(x, weight(6, 2, 3, 3), weight(6), groups=2)
    return (3 - (weight(1) * y + weight(1, seed=1))) / (2 + weight(6, 1, 1).abs()) - 1


def depthwise(x):
    return F.hardswish(norm(F.conv2d(x, weight(4, 1, 5, 5), stride=2, padding=2, groups=4)))


def transposed(x):
    return norm(F.conv2d_transpose(x, weight(4, 3, 3, 3), weight(6), stride=2, groups=2))


def enlarging(x):
    y = F.relu(norm(F.conv2d_transpose(x, weight(4, 5, 2, 3), weight(5), stride=[2, 3])))
    return F.conv2d_transpose(y, weight(5, 1, 2, 2), stride=2)


def channels_last(x):
    y = F.conv2d(x.transpose([0, 2, 3, 1]), weight(6, 4, 1, 1), data_format="NHWC")
    return norm(y, "NHWC") * weight(6)


def one_dimension(x):
    return norm(F.conv1d(x.flatten(2), weight(6, 4, 3))) * weight(6, 1)


def residual(x):
    y = F.relu(norm(F.conv2d(x, weight(32, 4, 1, 1))))
    z = F.relu(norm(F.conv2d(y, weight(32, 32, 3, 3), padding=1)))
    return F.relu(norm(F.conv2d(z, weight(32, 32, 3, 3, seed=1), padding=1)) + y)


def shared_weights_and_results(x):
    w = weight(4, 4, 3, 3)
    y = F.conv2d(x, w)
    return paddle.concat([norm(y), y, F.conv2d(x, w) * 2], 1)


def norm_of_another_axis(x):
    return norm(F.conv2d(x[..., :7, :7].reshape([-1, 4, 7, 7]), weight(5, 4, 3, 3)), "NHWC")


def wider_than_the_channels(x):
    return F.conv2d(x, weight(1, 4, 3, 3)) * weight(3, 1, 1) + weight(1, 1, 1, 1, 1)


def division_by_zero(x):
    return paddle.tanh(F.conv2d(x, weight(2, 4, 3, 3)) / parameter([[[0]], [[2]]]))


def in_a_branch(x):
    y = F.conv2d(x, weight(4, 4, 3, 3), padding=1)
    return static.nn.cond(x.shape[1] * x.abs().sum() > 0, lambda: bias_then_norm(y * 2), lambda: y)


def in_a_loop(x):
    rnn = static.nn.StaticRNN()
    with rnn.step():
        rnn.step_output(bias_then_norm(rnn.step_input(paddle.stack([x, -x, x * x]))))
    return rnn()


@pytest.mark.parametrize(
    "network",
    [
        bias_then_norm,
        scales_and_shifts,
        depthwise,
        transposed,
        enlarging,
        channels_last,
        one_dimension,
        residual,
        shared_weights_and_results,
        norm_of_another_axis,
        wider_than_the_channels,
        division_by_zero,
        in_a_branch,
        in_a_loop,
    ],
)
def test_folding_keeps_the_results(network, tmp_path):
    x = static.data("x", [-1, 4, -1, -1])
    y = network(x)
    run = Runner()
    run.startup()
    static.save_inference_model(tmp_path / "model", [x], [y])

    def predictor(threads=1, optimize=True):
        config = inference.Config(tmp_path)
        config.set_cpu_math_library_num_threads(threads)
        config.switch_ir_optim(optimize)
        return inference.create_predictor(config)

    folded, threaded, plain = predictor(), predictor(threads=2), predictor(optimize=False)
    for image in (noise(1, 4, 7, 9), noise(2, 4, 31, 26), noise(0, 4, 8, 8)):
        results = folded.run([image])
        assert_close(results, run([y], x=image))
        assert_close(results, plain.run([image]))
        assert_same_bytes(threaded.run([image]), results)


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [([7], {"dilation": 3}), ([5], {"stride": 2}), ([5, 3], {}), ([3, 3], {"stride": 2})],
)
def test_filters_that_are_held_packed_serve_every_size(kernel, settings, tmp_path):
    x = static.data("x", [-1, 100, *[-1] * len(kernel)])
    conv = F.conv1d if len(kernel) == 1 else F.conv2d
    y = conv(x, paddle.assign(noise(139, 100, *kernel) / 30), padding="SAME", **settings)
    static.save_inference_model(tmp_path / "m", [x], [y])
    predictor = inference.create_predictor(inference.Config(tmp_path))
    for size in (23, 1, 2):  # On a small image, some taps meet only padding.
        image = noise(2, 100, *[size] * len(kernel))
        assert_close(
            predictor.run([image]), static.Executor().run(feed={"x": image}, fetch_list=[y])
        )
