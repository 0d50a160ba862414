"""Runs scripts, as they are, under Paddle or under Oarlock.

    python run_scripts.py paddle FOLDER SCRIPT...
    python run_scripts.py oarlock FOLDER SCRIPT...

What a script prints, or its traceback, goes to FOLDER/SCRIPT.FRAMEWORK. The two draw different
random numbers, so Paddle leaves the weights of its startup run in FOLDER, and Oarlock takes them by
their names.
"""

import contextlib
import importlib
import runpy
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np


def import_as_paddle(framework):
    package = importlib.import_module(framework)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == framework:
            sys.modules[name.replace(framework, "paddle", 1)] = module
    return package


def share_weights(paddle, file):
    static = paddle.static
    tensors = {
        p.name: static.global_scope().find_var(p.name).get_tensor()
        for p in static.default_main_program().global_block().all_parameters()
    }
    if paddle.__name__ == "paddle":
        np.savez(file, **{name: np.array(tensor) for name, tensor in tensors.items()})
        return
    weights = np.load(file)  # Paddle has more: the rate, and a flat copy of each RNN's weights.
    for name, tensor in tensors.items():
        tensor.set(weights[name], paddle.CPUPlace())


def run(paddle, script, weights):
    static, plain_run = paddle.static, paddle.static.Executor.run

    def run_and_share(executor, program=None, *args, **kwargs):
        results = plain_run(executor, program, *args, **kwargs)
        if program is static.default_startup_program():
            share_weights(paddle, weights)
        return results

    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
        mock.patch.object(static.Executor, "run", run_and_share),
    ):
        paddle.seed(1)
        runpy.run_path(str(script), run_name="__main__")


def main(framework, folder, *scripts):
    paddle = import_as_paddle(framework)
    paddle.enable_static()
    for script in map(Path, scripts):
        stem = Path(folder, script.stem)
        with open(f"{stem}.{framework}", "w") as output, contextlib.redirect_stdout(output):
            try:
                run(paddle, script, f"{stem}.npz")
            except Exception:
                traceback.print_exc(file=output)


if __name__ == "__main__":
    main(*sys.argv[1:])
