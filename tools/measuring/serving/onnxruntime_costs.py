"""Times what the predictor adds to ONNX Runtime, on a model with a large input and little work.

The model takes the mean of each channel of an image. The direct side runs its export with bound
buffers. "shared" reads the caller's array where it lies; "copied" copies it in and the result out.
"""

import argparse
import functools
import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oarlock as paddle
import oarlock.nn.functional as F
from measuring.common import timing
from measuring.common.table import Cell, Column, Table, columns
from oarlock import inference, static

Array = NDArray[Any]
Step = Callable[[], Array]


def save_model(folder: Path) -> tuple[Path, Path]:
    """Saves it in Oarlock's format and as ONNX, and returns both files."""
    ours, exported = folder / "model.oarmodel", folder / "model.onnx"
    with static.program_guard(static.Program(), static.Program()):
        image = static.data("image", [-1, 3, -1, -1])
        static.save_inference_model(str(ours), [image], [F.adaptive_avg_pool2d(image, 1)])
    paddle.onnx.export(ours, exported)
    return ours, exported


def through_predictor(model: Path, image: Array, threads: int, copies: bool) -> Step:
    config = inference.Config(model)
    config.enable_onnxruntime()
    config.enable_ort_optimization()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle("image")
    result = predictor.get_output_handle(predictor.get_output_names()[0])
    if not copies:
        given.share_external_data(image)

    def step() -> Array:
        if copies:
            given.copy_from_cpu(image)
        predictor.run()
        return result.copy_to_cpu()

    return step


def directly(model: Path, image: Array, threads: int, copies: bool) -> Step:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model, options)
    given = np.empty_like(image) if copies else image
    result = np.empty((len(image), 3, 1, 1), np.float32)
    binding = session.io_binding()
    binding.bind_input("image", "cpu", 0, np.float32, given.shape, given.ctypes.data)
    name = session.get_outputs()[0].name
    binding.bind_output(name, "cpu", 0, np.float32, result.shape, result.ctypes.data)

    def step() -> Array:
        if copies:
            np.copyto(given, image)
        session.run_with_iobinding(binding)
        return result.copy()

    return step


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--image-size", type=timing.count, default=2048, help="in pixels; default: 2048"
    )
    parser.add_argument("--threads", type=timing.count, default=1, help="default: 1")
    timing.add_arguments(parser, seconds=3)


def run(args: argparse.Namespace) -> Iterator[Table]:
    try:
        importlib.import_module("onnxruntime")
    except ImportError:
        sys.exit("onnxruntime is not installed; run tools/setup --dev")

    image = np.random.default_rng(0).random((1, 3, args.image_size, args.image_size), np.float32)
    rows: list[list[Cell]] = []
    with tempfile.TemporaryDirectory() as folder:
        ours, exported = save_model(Path(folder))
        for mode, copies in (("shared", False), ("copied", True)):
            steps = {
                "predictor": through_predictor(ours, image, args.threads, copies),
                "direct": directly(exported, image, args.threads, copies),
            }
            np.testing.assert_allclose(steps["predictor"](), steps["direct"](), rtol=1e-5)
            samplers = {name: functools.partial(timing.sample, s) for name, s in steps.items()}
            times = timing.interleave(samplers, args.seconds, args.rounds)
            ratio = times["predictor"] / times["direct"]
            rows.append([mode, *times.values(), ratio])
    header = [
        Column("Input"),
        *columns("Predictor", "Direct", unit=" ms"),
        Column("Ratio", "x", ".3f"),
    ]
    yield Table("onnxruntime", header, rows)
