"""Exporting a program, and running it in ONNX Runtime: through its own package or our predictor."""

import numpy as np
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
    """The part of a program that computes `fetches`, as an ONNX file that passes the checker and
    that we can import."""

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
        self.scope = static.Scope()
        with static.scope_guard(self.scope):
            self.imported, _, self.imported_fetches = static.load_inference_model(path)

    @property
    def node_types(self):
        return [node.op_type for node in self.model.graph.node]

    def __call__(self, **feed):
        """Its outputs in ONNX Runtime. The file, imported again, must give the program's own."""
        outputs = self.session.run(None, feed)
        with static.scope_guard(self.scope):
            again = native(self.imported_fetches, self.imported, **feed)
        expected = native(self.fetches, self.program, **feed)
        for i, (got, wanted) in enumerate(zip(again, expected, strict=True)):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"imported output {i}"
            if got.dtype.kind == "f":
                limit = 2e-5 * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(got, wanted, 0, limit, err_msg=f"imported output {i}")
            else:
                np.testing.assert_array_equal(got, wanted, f"imported output {i}")
        return outputs

    def check(self, **feed):
        """Holds its outputs against those of the native executor, and returns them."""
        outputs, expected = self(**feed), native(self.fetches, self.program, **feed)
        assert [y.dtype for y in outputs] == [y.dtype for y in expected]
        assert_close(outputs, expected, context={name: x.shape for name, x in feed.items()})
        return outputs
