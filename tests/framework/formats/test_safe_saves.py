"""Saves beside running threads, and what a save does to the files around it."""

import contextlib
import copy
import os
import pickle
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import oarlock as paddle
from oarlock import nn, static
from support import python


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Counters(nn.Layer):
    """Each run adds 1 to every element, so a state between two runs holds one number."""

    def __init__(self):
        super().__init__()
        self.parts = nn.ParameterList(
            [self.create_parameter([100_000], is_bias=True) for _ in range(4)]
        )
        self.total = sum(part.sum() for part in self.parts)
        paddle.optimizer.SGD(1).minimize(-self.total)
        self.program = static.default_main_program()
        static.Executor().run(static.default_startup_program())


@contextlib.contextmanager
def training(program):
    scope, done = static.global_scope(), threading.Event()

    def train():
        executor, runs = static.Executor(num_threads=2), 0
        while not done.is_set():
            executor.run(program, scope=scope)
            runs += 1
        return runs

    with ThreadPoolExecutor(1) as pool:
        runs = pool.submit(train)
        try:
            yield
        finally:
            done.set()
        assert runs.result() > 0


def by_checkpoint(model):
    static.save(model.program, "c")
    return static.load_program_state("c", model.parameters()).values()


def by_inference_model(model):
    static.save_inference_model("m", [], [model.total])
    return static.load_program_state("m").values()


READERS = {
    "save": by_checkpoint,
    "save_inference_model": by_inference_model,
    "state_dict": lambda model: model.program.state_dict("param").values(),
    "get_value": lambda model: [model.parts[0].get_value()],
    "deepcopy": lambda model: [x.get_value() for x in copy.deepcopy(model.state_dict()).values()],
    "pickle": lambda model: [x.get_value() for x in pickle.loads(pickle.dumps(model.parts))],
    "run": lambda model: static.Executor().run(
        model.program.clone(for_test=True), fetch_list=model.parameters()
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_sees_the_state_between_two_runs(reader):
    model = Counters()
    with training(model.program):
        for _ in range(25):
            values = np.concatenate(list(READERS[reader](model)))
            assert values.min() == values.max()


@pytest.mark.parametrize("writer", ["load", "set_state_dict", "layer"])
def test_a_write_lands_between_two_runs(writer):
    model = Counters()
    static.save(model.program, "start")
    state, own = model.program.state_dict(), copy.deepcopy(model.state_dict())
    write = {
        "load": lambda: static.load(model.program, "start"),
        "set_state_dict": lambda: model.program.set_state_dict(state),
        "layer": lambda: model.set_state_dict(own),
    }[writer]
    with training(model.program):
        for _ in range(25):
            write()
            values = np.concatenate(list(model.program.state_dict("param").values()))
            assert values.min() == values.max()


def test_executors_that_share_a_scope_lose_no_update():
    model = Counters()

    def train(_):
        executor = static.Executor(num_threads=1)
        for _ in range(50):
            executor.run(model.program)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(4)))
    assert (model.parts[3].get_value() == 200).all()


def call_in_each_run(function, near):
    static.py_func(lambda _: function(), near, None)


def test_a_save_does_not_wait_for_the_rest_of_a_step():
    model, entered, saved = Counters(), threading.Event(), threading.Event()
    call_in_each_run(lambda: (entered.set(), saved.wait(60)), model.total)
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(static.Executor().run, model.program)
        assert entered.wait(60)
        assert not np.concatenate(list(by_checkpoint(model))).any()
        saved.set()
        step.result()
    assert (model.parts[0].get_value() == 1).all()


def test_a_py_func_may_save_the_program_that_calls_it(run):
    model, seen = Counters(), []
    call_in_each_run(lambda: seen.append(next(iter(by_checkpoint(model)))[0]), model.total)
    for _ in range(3):
        run()
    assert seen == [0, 1, 2]


def test_a_signal_handler_may_save_during_a_run():
    script = """
        import signal, sys
        import oarlock as paddle
        from oarlock import static

        w = paddle.create_parameter([1], "float32", is_bias=True)
        endless = static.nn.while_loop(lambda i: i >= 0, lambda i: [i + 1], [0])[0]
        paddle.optimizer.SGD(paddle.optimizer.lr.StepDecay(1, 5)).minimize(w.sum())
        static.Executor().run(static.default_startup_program())

        def stop(*_):
            static.save(static.default_main_program(), "c")
            print(static.load_program_state("c")[w.name])
            sys.exit()

        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        static.Executor().run(fetch_list=[endless])
    """
    assert python(script) == "[0.]"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_a_file_keeps_its_permissions(mode):
    static.save_to_file("f", b"old")
    os.chmod("f", mode)
    static.save_to_file("f", b"new")
    assert (stat.S_IMODE(os.stat("f").st_mode), Path("f").read_bytes()) == (mode, b"new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner():
    static.save_to_file("f", b"old")
    os.chown("f", 1234, 5678)
    static.save_to_file("f", b"new")
    assert (os.stat("f").st_uid, os.stat("f").st_gid) == (1234, 5678)


def test_a_pipe_or_a_stream_is_never_replaced():
    os.mkfifo("pipe")
    os.symlink("pipe", "link")
    with open("log", "w") as log:
        os.symlink(f"/proc/self/fd/{log.fileno()}", "stream")
        for name in ("pipe", "link", "stream"):
            with pytest.raises(OSError, match="not a regular file"):
                static.save_to_file(name, b"new")
    assert Path("pipe").is_fifo() and Path("link").is_symlink() and Path("stream").is_symlink()


def test_a_later_save_removes_what_a_killed_one_left():
    script = """
        import os, resource, signal
        from oarlock import static

        if (child := os.fork()) == 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            static.save_to_file("killed", bytes(5000))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script) == str(-signal.SIGXFSZ)
    assert len(os.listdir()) == 1
    static.save_to_file("other", b"")
    assert os.listdir() == ["other"]


def test_saves_into_one_folder_leave_each_other_alone():
    with ThreadPoolExecutor(3) as pool:
        script = """
            import sys
            from oarlock import static

            for _ in range(150):
                static.save_to_file(sys.argv[1], bytes(100_000))
        """
        list(pool.map(lambda name: python(script, name), "abc"))
    assert sorted(os.listdir()) == ["a", "b", "c"]


@pytest.mark.parametrize("target", ["m.onnx", "./new/../m.onnx", "weights", "alias"])
def test_no_export_overwrites_a_file_of_its_source(target):
    text = "g (float[2] x) => (float[2] y) { y = Mul(x, w) }"
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    os.symlink("m.onnx", "alias")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(ValueError, match="the model itself"):
        paddle.onnx.export("m.onnx", target)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_an_inference_model_names_lines_but_holds_none():
    x, ids = static.data("x", [3, 2]), static.data("ids", [1], "int64")
    y = static.nn.cond(x.sum() > 0, lambda: x * 2, lambda: x)[ids]  # Not for customers.
    static.save_inference_model("m", [x, ids], [y])
    paddle.onnx.export("m", "m.onnx")
    shipped = [Path(name).read_bytes() for name in ("m.oarmodel", "m.onnx")]
    for data in [*shipped, static.serialize_program([x, ids], [y])]:
        assert b"customers" not in data
    program, _, fetches = static.load_inference_model("m")
    with pytest.raises(IndexError, match=r"built at test_safe_saves.py:\d+$"):
        static.Executor().run(program, {"x": np.ones((3, 2), "float32"), "ids": [9]}, fetches)


def test_a_trained_rnn_inside_a_while_loop_saves_without_its_labels():
    x, label, gru = static.data("x", [2, 5, 4]), static.data("label", [2, 5, 4]), nn.GRU(4, 4)
    y = static.nn.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, gru(h)[0]), [0, x])[1]
    paddle.optimizer.SGD().minimize(((y - label) ** 2).mean())
    static.Executor().run(static.default_startup_program())
    static.save_inference_model("m", [x], [y])
    assert static.load_inference_model("m")[1] == ["x"]
