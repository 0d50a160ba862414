"""One request to a Paddle model, in each engine: copy an image in, run, and copy the result out."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Request = Callable[[], NDArray[Any]]


def _predictor(package: str, files: list[str], image: NDArray[Any], threads: int) -> Request:
    """The same calls serve Oarlock and Paddle."""
    inference = importlib.import_module(f"{package}.inference")
    config = inference.Config(*files)
    config.set_cpu_math_library_num_threads(threads)
    config.enable_mkldnn()
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle(predictor.get_input_names()[0])
    result = predictor.get_output_handle(predictor.get_output_names()[0])

    def request() -> Any:
        given.copy_from_cpu(image)
        predictor.run()
        return result.copy_to_cpu()

    return request


def _session(file: str, image: NDArray[Any], threads: int) -> Request:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(file, options)
    feed = {session.get_inputs()[0].name: image}
    return lambda: session.run(None, feed)[0]


def make_step(
    package: str, files: list[str], shape: list[int], threads: int, output: str
) -> Callable[[], float]:
    """The result is saved in `output`, so that the engines' results can be compared."""
    image = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    if package == "onnxruntime":
        request = _session(files[0], image, threads)
    else:
        request = _predictor(package, files, image, threads)
    np.save(output, request())
    return lambda: float(request().size)
