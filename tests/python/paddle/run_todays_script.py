"""Runs scripts in today's style under Paddle or under Oarlock, as run_scripts.py does static ones.

Under Paddle, `to_static` does nothing, so a step runs eagerly, as it was written to. Each optimizer
starts from the weights that it had under Paddle.
"""

import contextlib
import itertools
import runpy
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
from run_scripts import import_as_paddle


def run(paddle, script, stem):
    numbers = itertools.count()

    def sharing_weights(construct):
        def initialize(optimizer, *args, parameters, **kwargs):
            file = f"{stem}.{next(numbers)}.npz"
            if paddle.__name__ == "paddle":
                np.savez(file, *(p.numpy() for p in parameters))
            else:
                for p, value in zip(parameters, np.load(file).values(), strict=True):
                    p.set_value(value)
            construct(optimizer, *args, parameters=parameters, **kwargs)

        return initialize

    with contextlib.ExitStack() as patches:
        for name in ("Adam", "AdamW", "Momentum", "RMSProp"):
            kind = getattr(paddle.optimizer, name)
            shared = type(name, (kind,), {"__init__": sharing_weights(kind.__init__)})
            patches.enter_context(mock.patch.object(paddle.optimizer, name, shared))
        if paddle.__name__ == "paddle":
            patches.enter_context(mock.patch.object(paddle.jit, "to_static", lambda step: step))
        paddle.seed(1)
        runpy.run_path(str(script), run_name="__main__")


def main(framework, folder, *scripts):
    paddle = import_as_paddle(framework)
    for script in map(Path, scripts):
        stem = Path(folder, script.stem)
        with open(f"{stem}.{framework}", "w") as output, contextlib.redirect_stdout(output):
            try:
                run(paddle, script, stem)
            except Exception:
                traceback.print_exc(file=output)


if __name__ == "__main__":
    main(*sys.argv[1:])
