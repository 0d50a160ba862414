"""Whole runs on a GPU: where the values live, what is waited for, and what a failure leaves."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.predictor import test_quantized as quantized
from gpu import PLACE, count, needs_gpu, needs_simulator
from measuring.workloads import oarlock_side
from oarlock import inference, profiler, static
from support import assert_close, assert_same_bytes, noise, scope_with, state

pytestmark = [needs_gpu, pytest.mark.gpu]
CPU = paddle.CPUPlace()
IDS = np.arange(24).reshape(6, 4) % 9


@pytest.fixture
def loss():
    """Of a small recurrent model whose step looks its inputs up, after its startup."""
    rnn = static.nn.StaticRNN()
    ids = static.data("ids", [-1, -1], "int64")
    table = paddle.create_parameter([9, 5], "float32", "table")
    w = paddle.create_parameter([5, 5], "float32", "w")
    with rnn.step():
        h = rnn.memory(shape=[-1, 5], batch_ref=ids)
        new = F.dropout(paddle.tanh(F.embedding(rnn.step_input(ids), table) + h @ w), 0.2)
        rnn.update_memory(h, new)
        rnn.step_output(new)
    loss = (rnn() ** 2).mean()
    paddle.optimizer.Momentum(0.1).minimize(loss)
    static.Executor(CPU).run(static.default_startup_program())
    return loss


def train(executors, loss):
    return [
        executor.run(feed={"ids": np.roll(IDS, i)}, fetch_list=[loss])[0]
        for i, executor in enumerate(executors)
    ]


def test_training_may_move_between_the_devices(loss):
    cpu, gpu, first = static.Executor(CPU), static.Executor(PLACE), state()
    expected = train([cpu] * 9, loss), state()
    with static.scope_guard(scope_with(first)):
        assert_close(
            train([gpu, gpu, gpu, cpu, gpu, static.Executor(PLACE), gpu, gpu, gpu], loss),
            expected[0],
        )
        assert_close(state(), expected[1])


def test_a_resumed_run_has_the_same_bytes_and_a_set_value_is_seen(loss, tmp_path):
    gpu, main = static.Executor(PLACE), static.default_main_program()
    train([gpu] * 3, loss)
    static.save(main, str(tmp_path / "state"))
    expected = train([gpu] * 3, loss), state()
    static.load(main, str(tmp_path / "state"))
    assert_same_bytes(train([gpu] * 3, loss), expected[0])
    assert_same_bytes(state(), expected[1])


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("warm_runs", [0, 1, 2])
def test_a_bad_index_is_reported_as_on_the_cpu_and_changes_nothing(loss, warm_runs, fused):
    strategy = static.BuildStrategy()
    strategy.enable_fusion = fused
    program = static.CompiledProgram(static.default_main_program(), strategy)
    gpu, bad, messages = static.Executor(PLACE), IDS.copy(), []
    bad[3, 2], bad[3, 3], bad[5, 0] = 77, -4, 9
    for _ in range(warm_runs):
        gpu.run(program, {"ids": IDS})
    before = state()
    for executor in (gpu, static.Executor(CPU)):
        with pytest.raises(IndexError, match=r"77 .* step 3") as raised:
            executor.run(program, {"ids": bad})
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    # The next run starts from what the GPU holds, not from the scope's own copy.
    gpu.run(program, {"ids": IDS})
    after = state()
    with static.scope_guard(scope_with(before)):
        gpu.run(program, {"ids": IDS})
        assert_same_bytes(after, state())


@needs_simulator
def test_a_warm_run_is_one_graph_and_one_wait(loss):
    gpu = static.Executor(PLACE)
    train([gpu] * 2, loss)
    names = ("replays", "waits", "launches", "allocations", "uploaded", "downloaded")
    before = np.array([count(name) for name in names])
    train([gpu], loss)
    added = [count(name) for name in names] - before
    assert added.tolist() == [1, 1, 0, 0, IDS.nbytes, 4 + 48]  # The loss, and the failure's record.


@needs_simulator
def test_new_shapes_compile_nothing_and_closing_gives_the_memory_back(loss):
    gpu = static.Executor(PLACE)
    train([gpu], loss)
    gpu.close()
    held = count("bytes")
    train([gpu], loss)
    counts = []
    for steps, batch in [(20, 60), (21, 61), (27, 77), (35, 90)]:
        gpu.run(feed={"ids": np.ones((steps, batch), "int64")}, fetch_list=[loss])
        counts.append(count("compilations"))
    assert counts[-1] == counts[0]
    gpu.close()
    assert count("bytes") <= held


@needs_simulator
@pytest.mark.parametrize(
    ("flag", "value", "counted"),
    [
        ("FLAGS_cublas_allow_tf32", True, "tf32 products"),
        ("FLAGS_cudnn_allow_tf32", True, "tf32 convolutions"),
        ("FLAGS_cudnn_deterministic", False, "unordered convolutions"),
    ],
)
def test_shortcuts_are_taken_only_on_request(flag, value, counted):
    x = static.data("x", [2, 2, 4, 4])
    y = F.conv2d(x, x, padding=1) @ x[0, 0, :3]
    gpu, before = static.Executor(PLACE), count(counted)
    for _ in range(3):
        gpu.run(feed={"x": noise(2, 2, 4, 4)}, fetch_list=[y])
    assert count(counted) == before
    paddle.set_flags({flag: value})
    gpu.run(feed={"x": noise(2, 2, 4, 4)}, fetch_list=[y])
    assert count(counted) == before + 1


def test_the_profiler_sees_every_instruction_of_a_warm_plan(loss):
    gpu = static.Executor(PLACE)
    train([gpu] * 3, loss)
    with profiler.Profiler() as profile:
        train([gpu], loss)
    assert "product" in str(profile)


def test_the_predictor_and_its_clones(tmp_path):
    x = static.data("x", [-1, 3, 8, 8])
    features = static.nn.batch_norm(static.nn.conv2d(x, 4, 3), act="relu")
    y = F.softmax(static.nn.fc(F.max_pool2d(features, 2), 5))
    static.Executor(PLACE).run(static.default_startup_program())
    static.save_inference_model(str(tmp_path / "model"), [x], [y])
    config = inference.Config(tmp_path)
    cpu = inference.create_predictor(config)
    config.enable_use_gpu(100)
    gpu = inference.create_predictor(config)

    def serve(predictor):
        return [predictor.run([noise(batch, 3, 8, 8)])[0] for batch in (1, 1, 1, 4, 1)]

    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(serve, [gpu, gpu.clone(), gpu.clone()]):
            assert_close(results, serve(cpu))
    config.enable_onnxruntime()
    with pytest.raises(ValueError, match="CPU only"):
        inference.create_predictor(config)


@pytest.mark.parametrize(
    "layer",
    [quantized.CONV + "r = Relu(c)", "p = MatMul(d, columns) r = Add(p, bias)"],
    ids=["conv", "matmul"],
)
def test_a_quantised_model_is_served(layer, tmp_path):
    x, nodes = noise(2, 8, 5, 16), quantized.START + layer + quantized.END
    config = inference.Config(quantized.model(tmp_path, nodes, x, "uint8", **quantized.WEIGHTS))
    (expected,) = inference.create_predictor(config).run([x])
    config.enable_use_gpu(100)
    (found,) = inference.create_predictor(config).run([x])
    errors = abs(found.astype("int32") - expected)
    assert errors.max() <= 1 and errors.mean() < 0.01


@pytest.mark.parametrize("name", ["mlp", "bigru", "tinyrnn"])
def test_a_workload_trains_as_on_the_cpu(name):
    program, startup, feed, loss = oarlock_side.build(name)

    def losses(place):
        executor = static.Executor(place)
        executor.run(startup)
        return [executor.run(program, feed, [loss])[0] for _ in range(2)]

    np.testing.assert_allclose(losses(PLACE), losses(CPU), rtol=1e-4)
