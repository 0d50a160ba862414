"""What a predictor does for shapes that change: shared layers, shared plans, and packed weights."""

import logging

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.random.random_case import use_isa
from oarlock import inference, nn, static
from operators.interchange.onnx.importing.graphs import in_onnxruntime, parse, write
from support import Runner, assert_close, assert_same_bytes, noise, parameter, python

WIDTH, WORDS = 48, 70


def predictor_of(path, threads=2):
    config = inference.Config(path)
    config.set_cpu_math_library_num_threads(threads)
    return inference.create_predictor(config)


def kernels(predictor, inputs):
    with paddle.profiler.Profiler() as profile:
        predictor.run(inputs)
    return [row.instruction.kernel for row in profile.rows]


class Encoder(nn.Layer):
    """Its output layer is tied to its embedding."""

    def __init__(self, pre_norm=False):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.LayerList(
            nn.TransformerEncoderLayer(WIDTH, 3, 64, 0, "gelu", normalize_before=pre_norm)
            for _ in range(5)
        )

    def forward(self, ids):
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, (ids > 0).unsqueeze([1, 2]))
        return paddle.matmul(x, self.words.weight, transpose_y=True)


def saved(model, path, shape):
    with static.program_guard(static.Program()):
        ids = static.data("ids", shape, "int64")
        static.save_inference_model(path, [ids], [model(ids)])
    return path


def sentences(*shape):
    ids = np.random.default_rng(shape).integers(1, WORDS, shape)
    ids[1:, -1] = 0
    return ids


@pytest.mark.parametrize("pre_norm", [False, True])
def test_shared_layers_give_the_bytes_of_a_model_of_fixed_shape(tmp_path, pre_norm):
    model = Encoder(pre_norm)
    logits = model(static.data("ids", [-1, -1], "int64"))
    run = Runner()
    run.startup()
    free = predictor_of(saved(model, tmp_path / "free", [-1, -1]))
    for shape in [(1, 1), (1, 9), (3, 40), (2, WIDTH)]:
        ids = sentences(*shape)
        fixed = predictor_of(saved(model, tmp_path / "fixed", shape))
        assert kernels(free, [ids]).count("layer") >= 4 and "layer" not in kernels(fixed, [ids])
        assert_same_bytes(free.run([ids]), fixed.run([ids]), shape)
        assert_close(free.run([ids]), run([logits], ids=ids))


def test_packed_weights_serve_another_instruction_set(tmp_path):
    model = Encoder()
    model(static.data("ids", [-1, -1], "int64"))
    Runner().startup()
    use_isa("avx2")
    predictor, ids = predictor_of(saved(model, tmp_path / "model", [-1, -1])), sentences(2, 5)
    expected = predictor.run([ids])
    assert "from_panels" not in kernels(predictor, [ids])
    for isa in ("portable", "reference"):
        paddle.set_flags({"FLAGS_cpu_isa": isa})
        assert_close(predictor.run([ids]), expected)


def test_a_clone_compiles_nothing_that_another_has(tmp_path, caplog):
    x = static.data("x", [-1, 4])
    static.save_inference_model(tmp_path / "model", [x], [x[x > 0] * 2])
    first = predictor_of(tmp_path / "model")
    expected = first.run([noise(3, 4)])
    with caplog.at_level(logging.DEBUG, "oarlock"):
        assert_same_bytes(first.clone().run([noise(3, 4)]), expected)
    assert "made a plan" not in caplog.text


def test_weights_are_held_once(tmp_path):
    ids, table = static.data("ids", [-1], "int64"), parameter(noise(8192, 512))
    x = F.embedding(ids, table)
    for layer in range(48):
        x = paddle.tanh(x @ parameter(noise(512, 512, seed=layer) / 23))
    logits = x @ table.T
    Runner().startup()
    static.save_inference_model(tmp_path / "model", [ids], [logits])
    script = """
        import sys, numpy as np
        from measuring.common.resident import status_bytes
        from oarlock import inference
        before = status_bytes("VmRSS")
        predictor = inference.create_predictor(inference.Config(sys.argv[1]))
        for length in (1, 2, 9):
            predictor.run([np.arange(length)])
        print(status_bytes("VmRSS") - before)
    """
    assert int(python(script, tmp_path / "model")) < 1.25 * (64 << 20)


@pytest.mark.parametrize("queries", [1, 3, 40])
def test_grouped_heads_are_not_copied_and_hidden_keys_are_not_read(queries):
    shapes = {"q": [2, queries, 6, 16], "k": [2, 70, 2, 16], "v": [2, 70, 2, 16]}
    q, k, v = (static.data(name, shape) for name, shape in shapes.items())
    lengths = static.data("lengths", [2], "int64")
    mask = (paddle.arange(70) < lengths.unsqueeze(1)).unsqueeze([1, 2])
    y = F.scaled_dot_product_attention(q, k, v, mask)
    feed = {name: noise(*shape, seed=ord(name)) for name, shape in shapes.items()}
    feed["k"][0, 33:] = feed["v"][0, 33:] = np.nan
    feed["lengths"] = np.array([33, 70])

    def attended(row, length):
        keys, values = (feed[name][row, :length].repeat(3, 1) for name in "kv")
        weights = np.exp(np.einsum("qhw,khw->hqk", feed["q"][row], keys) / 4)
        return np.einsum("hqk,khw->qhw", weights / weights.sum(-1, keepdims=True), values)

    run = Runner()
    assert_close(run([y], **feed), [np.stack([attended(0, 33), attended(1, 70)])])
    assert_same_bytes(run([y], **feed), Runner(fused=False)([y], **feed))
    (kernel,) = (
        each for each in run.explain([y], **feed).instructions if each.kernel == "attention"
    )
    assert {"k", "v"} <= set(kernel.inputs)


def test_only_the_branch_that_a_fed_flag_chooses_is_compiled(tmp_path):
    text = """g (bool[1] cached, float[N, 40] x, float[P, 40] past) => (float[T, 40] present) {
        present = If(cached) <
            then_branch = later () => (float[T, 40] all) {
                new = MatMul(x, w)
                all = Concat<axis = 0>(past, new)
            },
            else_branch = first () => (float[N, 40] own) { own = MatMul(x, w) }>
    }"""
    path = write(tmp_path, parse(text, w=noise(40, 40)))
    predictor = predictor_of(path)
    for cached, rows in [(False, 0), (True, 3), (True, 4), (False, 1)]:
        feed = {"cached": np.array([cached]), "x": noise(2, 40), "past": noise(rows, 40)}
        assert_close(predictor.run(feed), in_onnxruntime(path, feed))
        assert "cond" not in kernels(predictor, feed)
