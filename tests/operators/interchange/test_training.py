"""An imported model is trained, and exported again."""

import os
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from oarlock import static
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, run, write
from support import assert_close, noise, state


def tune(program, inner, feed, folder):
    """Trains a new head and whatever is trainable. Returns the loaded values that have changed."""
    before, startup = state(), static.Program()
    labels = np.arange(len(next(iter(feed.values())))) % 2
    with static.program_guard(program, startup):
        logits = static.nn.fc(inner, 2)
        loss = F.cross_entropy(logits, static.data("labels", [-1], "int64"))
        paddle.optimizer.Adam(1e-3).minimize(loss)
    run([], startup)
    losses = [run([loss], program, labels=labels, **feed)[0] for _ in range(8)]
    assert losses[-1] < losses[0]

    inputs = [program.global_block().var(name) for name in feed]
    static.save_inference_model(folder / "tuned", inputs, logits)
    paddle.onnx.export(folder / "tuned", folder / "tuned.onnx")
    test = program.clone(for_test=True)
    assert_close(
        in_onnxruntime(folder / "tuned.onnx", feed), run([logits.name], test, **feed), 1e-4
    )
    after = state()
    return {name for name in before if not np.array_equal(before[name], after[name])}


TEXT = """g (float[N, 2, 4, 4] x) => (float[N, 5] y) {
    shift = Identity(scale)
    c = Conv(x, kernel)
    n = BatchNormalization(c, scale, shift, mean, variance)
    p = GlobalAveragePool(n)
    features = Flatten(p)
    y = Gemm(features, dense)
}"""


@pytest.mark.parametrize("chosen", [[], ["shift"], ["kernel", "scale", "shift", "dense"]])
def test_only_what_is_marked_is_trained(tmp_path, chosen):
    rows = {name: 1 + noise(3, seed=i) ** 2 for i, name in enumerate(["scale", "mean", "variance"])}
    model = parse(TEXT, kernel=noise(3, 2, 3, 3), dense=noise(3, 5), **rows)
    program, _, _ = static.load_inference_model(write(tmp_path, model))
    weights = {weight.name: weight for weight in program.all_parameters()}
    assert sorted(weights) == ["dense", "kernel", "scale", "shift"]
    for name in chosen:
        weights[name].trainable = True
    inner = program.global_block().var("features")
    assert tune(program, inner, {"x": noise(6, 2, 4, 4)}, tmp_path) == set(chosen) - {"dense"}


LOOP = """g (float[N, 3] x) => (float[N, 3] y) {
    y = Loop(count, "", x) <body = b (int64 i, bool c, float[N, 3] h) => (bool c, float[N, 3] t) {
        p = MatMul(h, "fc_0.w_0")
        t = Tanh(p)
    }>
}"""


def test_a_loop_is_trained_and_its_weight_is_not_taken_for_the_new_head(tmp_path):
    model = parse(LOOP, count=3, **{"fc_0.w_0": noise(3, 3)})
    program, _, (y,) = static.load_inference_model(write(tmp_path, model))
    program.all_parameters()[0].trainable = True
    assert tune(program, y, {"x": noise(6, 3)}, tmp_path) == {"fc_0.w_0"}
    assert len(program.all_parameters()) == 3


def test_a_reshape_that_copies_unknown_sizes_keeps_the_width(tmp_path):
    model = parse("g (float[T, N, 2, 4] x) => (float[] y) { y = Reshape(x, s) }", s=[0, 0, -1])
    assert static.load_inference_model(write(tmp_path, model))[2][0].shape == (-1, -1, 8)


@pytest.mark.skipif("OARLOCK_TEST_DATA" not in os.environ, reason="OARLOCK_TEST_DATA is not set")
@pytest.mark.parametrize("model", ["paddle/ppocr_mobile_v2_cls", "onnx/ppocr_v2_cls.onnx"])
def test_a_published_model(tmp_path, model):
    program, feeds, _ = static.load_inference_model(Path(os.environ["OARLOCK_TEST_DATA"], model))
    for weight in program.all_parameters():
        weight.trainable = True
    ops = program.global_block().ops
    convolutions = {op.input_arg_names[1] for op in ops if op.type == "conv"}
    statistics = {name for op in ops if op.type == "batch_norm" for name in op.input_arg_names[3:]}
    (last,) = [op for op in ops if op.type == "matmul"]
    inner = program.global_block().var(last.input_arg_names[0])
    changed = tune(program, inner, {feeds[0]: noise(6, 3, 32, 960)}, tmp_path)
    assert len(changed & convolutions) > 40 and not changed & statistics
