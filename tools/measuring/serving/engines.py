"""The engines that run ONNX models, behind one interface. Only the one in use is imported."""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple


class Session(NamedTuple):
    """A loaded model. `run` takes and returns arrays in the order of the names."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    run: Callable[[list[Any]], Sequence[Any]]


def _oarlock(inference: Any, file: str, threads: int) -> Session:
    config = inference.Config(file)
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)
    return Session(predictor.get_input_names(), predictor.get_output_names(), predictor.run)


def _onnxruntime(runtime: Any, file: str, threads: int, optimizes: bool = True) -> Session:
    options = runtime.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(file, options)
    inputs = [each.name for each in session.get_inputs()]
    return Session(
        inputs,
        [each.name for each in session.get_outputs()],
        lambda arrays: session.run(None, dict(zip(inputs, arrays, strict=True))),
    )


def _openvino(openvino: Any, file: str, threads: int) -> Session:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the CPU has it.
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Without it, two threads of one core count as one.
    }
    model = openvino.Core().compile_model(file, "CPU", settings)
    request = model.create_infer_request()
    return Session(
        [each.any_name for each in model.inputs],
        [each.any_name for each in model.outputs],
        lambda arrays: request.infer(arrays, share_inputs=True).to_tuple(),
    )


class Engine(NamedTuple):
    title: str
    module: str
    load: Callable[[Any, str, int], Session]  # It takes the module, a file and a thread count.


ENGINES = {
    "oarlock": Engine("Oarlock", "oarlock.inference", _oarlock),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", _onnxruntime),
    "openvino": Engine("OpenVINO", "openvino", _openvino),
}
# This is never timed. It shows how far ONNX Runtime's outputs are from its own.
UNOPTIMIZED = "onnxruntime_unoptimized"
_LOADABLE = ENGINES | {
    UNOPTIMIZED: ENGINES["onnxruntime"]._replace(load=partial(_onnxruntime, optimizes=False))
}


def import_engine(name: str) -> Callable[[str, int], Session]:
    """Imports the engine, and returns a function that loads a file for a number of threads."""
    # Importing OpenVINO sends usage statistics to its makers, unless this package fails to import.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return partial(_LOADABLE[name].load, importlib.import_module(_LOADABLE[name].module))
