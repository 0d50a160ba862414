"""Compares Oarlock with ONNX Runtime on a model that amplifies rounding until nothing is alike.

The model is cut around the ops that amplify. Every segment starts from ONNX Runtime's values, so an
error in one does not reach the next.
"""

import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from measuring.serving.engines import import_engine
from measuring.serving.stream_requests import Request


def _run(engine: str, model: bytes, request: Request) -> Request:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(model)
        file.flush()
        session = import_engine(engine)(file.name, 1)
        results = session.run([request[name] for name in session.inputs])
    return dict(zip(session.outputs, results, strict=True))


def largest_difference(file: Path, request: Request, cuts: Collection[str]) -> float:
    """The largest error at the end of any segment, as a share of that tensor's largest element.

    The cuts are at the first input and the first output of each node whose op is in `cuts`.
    """
    import onnx

    model = onnx.load(file)
    graph = model.graph
    computed = {name for node in graph.node for name in node.output}
    ends = {name for n in graph.node if n.op_type in cuts for name in (n.input[0], n.output[0])}
    names = sorted((ends & computed) - {port.name for port in graph.output})
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    expected = _run("onnxruntime", model.SerializeToString(), request)

    given = {f"{name} given": expected[name] for name in names}
    for node in graph.node:
        node.input[:] = [f"{x} given" if f"{x} given" in given else x for x in node.input]
    for name, x in given.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, kind, x.shape))
    found = _run("oarlock", model.SerializeToString(), request | given)
    shares = [
        np.abs(found[name].astype("float64") - x).max() / (np.abs(x).max() or 1)
        for name, x in expected.items()
    ]
    return float(np.nan_to_num(np.max(shares), nan=np.inf))
