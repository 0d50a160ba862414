"""Exports and runs small models, as JSON in Paddle 3 and as a ProgramDesc in Paddle 2.

    export.py FOLDER MODEL...

Each gets a folder as predict.py leaves it, with the model at the prefix `model`, and a line in
`labels.txt` for each output.
"""

import linecache
import sys
import traceback
from pathlib import Path

import numpy as np
import paddle
from paddle import static
from predict import predict
from small_models import IS_JSON, MODELS, SIZES


def labelled(outputs):
    """An output that comes without a label is named by the line that yields it."""
    for output in outputs:
        line = linecache.getline(outputs.gi_code.co_filename, outputs.gi_frame.f_lineno)
        yield output if isinstance(output, tuple) else (output, line.strip())


def export(name, folder):
    build, inputs = MODELS[name]
    paddle.seed(0)
    program, startup = static.Program(), static.Program()
    with static.program_guard(program, startup), static.scope_guard(static.Scope()):
        feeds = [
            static.data(f"x{i}", [-1 if isinstance(size, str) else size for size in shape], dtype)
            for i, (shape, dtype, _) in enumerate(inputs)
        ]
        # Paddle cannot load a model that has no weights.
        bias = (paddle.create_parameter([1], "float32") * 2, "a weight")
        outputs, labels = zip(*labelled(build(*feeds)), bias, strict=True)
        executor = static.Executor(paddle.CPUPlace())
        executor.run(startup)
        static.save_inference_model(str(folder / "model"), feeds, list(outputs), executor)
    (folder / "labels.txt").write_text("\n".join(labels))
    random = np.random.default_rng(0)
    for run, sizes in enumerate(SIZES):
        arrays = [
            make(random, [sizes.get(size, size) for size in shape]).astype(dtype)
            for shape, dtype, make in inputs
        ]
        np.savez(folder / f"inputs_{run}.npz", *arrays)
    predict(
        folder,
        folder / ("model.json" if IS_JSON() else "model.pdmodel"),
        folder / "model.pdiparams",
    )


if __name__ == "__main__":
    paddle.enable_static()
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name)
        folder.mkdir(exist_ok=True)
        try:
            export(name, folder)
        except Exception:
            (folder / "error.txt").write_text(traceback.format_exc())
