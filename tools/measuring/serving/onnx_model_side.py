"""One request to an ONNX model, natively or in a peer: arrays go in, and arrays come out."""

from collections.abc import Callable

import numpy as np

from measuring.serving.engines import import_engine


def make_step(
    engine: str, file: str, inputs: str, threads: int, output: str
) -> Callable[[], float]:
    """`inputs` is a .npz file. The first result is saved in `output`."""
    session, feed = import_engine(engine)(file, threads), np.load(inputs)
    arrays = [feed[name] for name in session.inputs]
    np.save(output, session.run(arrays)[0])
    return lambda: float(len(session.run(arrays)))
