"""Exporting a program, and running it in ONNX Runtime: through its own package or our predictor."""

import onnx
import onnxruntime

import oarlock as paddle
from oarlock import inference, static
from support import Runner, assert_close

native = Runner(threads=1)


def save(folder, feeds, fetches, program=None):
    """The path of a saved inference model."""
    path = folder / "model.oarmodel"
    static.save_inference_model(str(path), feeds, fetches, native.executor, program=program)
    return path


def predictor(path, library=None, optimize=True):
    """One on the ONNX Runtime back end."""
    config = inference.Config(path)
    config.enable_onnxruntime(library)
    if optimize:
        config.enable_ort_optimization()
    return inference.create_predictor(config)


class Exported:
    """The part of a program that computes `fetches`, as an ONNX file that passes the checker."""

    def __init__(self, folder, feeds, fetches, program=None):
        self.fetches, self.program = fetches, program
        self.saved = save(folder, feeds, fetches, program)
        path = folder / "model.onnx"
        paddle.onnx.export(self.saved, path)
        self.model = onnx.load(path)
        onnx.checker.check_model(self.model, full_check=True)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(path, options)

    @property
    def node_types(self):
        return [node.op_type for node in self.model.graph.node]

    def __call__(self, **feed):
        return self.session.run(None, feed)

    def check(self, **feed):
        """Holds its outputs against those of the native executor, and returns them."""
        outputs, expected = self(**feed), native(self.fetches, self.program, **feed)
        assert [y.dtype for y in outputs] == [y.dtype for y in expected]
        assert_close(outputs, expected, context={name: x.shape for name, x in feed.items()})
        return outputs
