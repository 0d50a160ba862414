"""A run of one small op, by the same script in Oarlock and in Paddle."""

import importlib

import numpy as np

from measuring.workloads.definitions import Step


def make_step(package: str) -> Step:
    paddle = importlib.import_module(package)
    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        result = paddle.tanh(paddle.static.data("x", [4], "float32"))
    executor = paddle.static.Executor(paddle.CPUPlace())
    feed = {"x": np.ones(4, "float32")}
    return lambda: float(executor.run(program, feed, [result])[0][0])
