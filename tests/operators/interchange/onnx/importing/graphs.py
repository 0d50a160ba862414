"""Small models in ONNX's text format, run natively and in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from oarlock import static
from support import Runner, assert_close

run = Runner(threads=1)


def parse(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def write(folder, model, **options):
    path = folder / "model.onnx"
    onnx.save(model, path, **options)
    return path


def in_onnxruntime(path, feed):
    return onnxruntime.InferenceSession(path).run(None, feed)


def check(path, *feeds, tolerance=1e-5):
    """Holds the model against ONNX Runtime on each feed, and returns its program."""
    program, _, fetches = static.load_inference_model(path)
    for feed in feeds:
        ours, theirs = run(fetches, program, **feed), in_onnxruntime(path, feed)
        assert [each.dtype for each in ours] == [each.dtype for each in theirs]
        assert_close(ours, theirs, tolerance)
    return program


def op_types(program):
    return [op.type for block in program.blocks for op in block.ops]
