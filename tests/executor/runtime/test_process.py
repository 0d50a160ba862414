"""Exits and forks while other threads run, and the choice of a place."""

import pytest

from support import python

BACKGROUND = """
    import os, signal, sys, threading, time
    import numpy as np
    import oarlock as paddle
    from oarlock import inference, static

    kind = sys.argv[1]
    x = static.data("x", [-1, 256])
    y = static.nn.fc(static.nn.fc(x, 256, activation="tanh"), 256)
    counts = [static.create_global_var([200_000], 0, "float32") for _ in range(2)]
    exe = static.Executor(num_threads=2)
    if kind == "py_func":
        static.py_func(lambda _: time.sleep(0.001), y, None)
    if kind == "endless":
        y = static.nn.while_loop(lambda i: i >= 0, lambda i: [i + 1], [0])[0]
    else:
        paddle.optimizer.Adam().minimize((y * y).mean())
        for count in counts:
            paddle.increment(count)
    exe.run(static.default_startup_program())
    step = lambda rows: exe.run(feed={"x": np.ones((256, rows), "float32").T}, fetch_list=[y])
    if kind == "predictor":
        static.save_inference_model(sys.argv[2], [x], [y])
        predictor = inference.create_predictor(inference.Config(sys.argv[2]))
        step = lambda rows: predictor.run([np.ones((rows, 256), "float32")])
    if kind == "save":
        step = lambda rows: static.save(static.default_main_program(), sys.argv[2])

    def work():
        for i in range(10**9):
            step(1 + i % 500 if kind == "planning" else 64)

    threading.Thread(target=work, daemon=True).start()
    time.sleep(0.15)
"""


@pytest.mark.parametrize("kind", ["train", "planning", "py_func", "endless", "predictor", "save"])
def test_a_daemon_thread_does_not_abort_the_exit(kind, tmp_path):
    ending = """
    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    slow = Slow()
    print("done")
    """
    assert python(BACKGROUND + ending, kind, tmp_path / "m") == "done"


@pytest.mark.parametrize("kind", ["train", "planning", "py_func", "predictor", "save"])
def test_a_child_that_is_forked_during_a_run_works(kind, tmp_path):
    forking = """
    for _ in range(12):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            values = np.concatenate([count.get_value() for count in counts])
            step(3)
            os._exit(int(values.min() != values.max()))
        assert os.waitpid(child, 0)[1] == 0
    print("done")
    """
    assert python(BACKGROUND + forking, kind, tmp_path / "m") == "done"


def test_cuda_is_reported_only_where_it_can_be_used():
    script = """
        import oarlock as paddle

        place = paddle.CUDAPlace(0) if paddle.is_compiled_with_cuda() else paddle.CPUPlace()
        print(place, paddle.static.Executor(place).run(fetch_list=[paddle.ones([]) * 2])[0])
    """
    assert (
        python(script, CUDA_VISIBLE_DEVICES="", OARLOCK_CUDA_SHIM="absent.so") == "Place(cpu) 2.0"
    )
