"""One engine serves one stream, in a process of its own.

`python -m measuring.serving.stream_side OPTIONS` calls `serve` with the JSON options. It needs
only NumPy and that engine.
"""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from measuring.common.resident import status_bytes
from measuring.serving.engines import Session, import_engine
from measuring.serving.stream_requests import Request

# Only this many requests come again, which keeps a whole measurement short.
REPEATED = 32


class Figures(NamedTuple):
    first_ms: float  # The mean for a request as it first arrives.
    again_ms: float | None  # The same when the stream's first requests are repeated.
    start_ms: float  # Loading the model, and the warm-up request.
    peak_bytes: float  # Both sizes are resident, above that before loading.
    end_bytes: float


def save_requests(file: Path, requests: Sequence[Request]) -> None:
    arrays: dict[str, Any] = {
        f"{index} {name}": x
        for index, request in enumerate(requests)
        for name, x in request.items()
    }
    np.savez(file, **arrays)


def _load_requests(file: str) -> list[Request]:
    requests: dict[str, Request] = {}
    for key, array in np.load(file).items():
        index, _, name = key.partition(" ")
        requests.setdefault(index, {})[name] = array
    return list(requests.values())


def read_outputs(file: Path) -> Iterator[NDArray[Any]]:
    """The arrays that `serve` wrote, in order."""
    with file.open("rb") as saved:
        while saved.tell() < file.stat().st_size:
            yield np.load(saved)


def mean_ms(session: Session, requests: Sequence[Request], saved: BinaryIO) -> float:
    """Runs the requests in order. A cache that a request lacks comes from the one before it.

    The other outputs go to a file between requests, so that they add to neither time nor memory.
    """
    seconds = 0.0
    cache: Request = {}
    for request in requests:
        arrays = [request[name] if name in request else cache[name] for name in session.inputs]
        start = time.perf_counter()
        results = session.run(arrays)
        seconds += time.perf_counter() - start
        for name, result in zip(session.outputs, results, strict=True):
            if name.startswith("present."):
                cache[name.replace("present.", "past_key_values.")] = result
            else:
                np.save(saved, result)
    return 1e3 * seconds / len(requests)


def serve(
    engine: str, model: str, threads: int, again: bool, requests: str, outputs: str, figures: str
) -> None:
    """Reads the file `requests`, whose first is the warm-up, and writes `outputs` and `figures`."""
    load = import_engine(engine)
    warm_up, *stream = _load_requests(requests)
    Path("/proc/self/clear_refs").write_text("5")  # Sets VmHWM to VmRSS.
    before = status_bytes("VmRSS")
    with open(outputs, "wb") as saved:
        start = time.perf_counter()
        session = load(model, threads)
        start_ms = 1e3 * (time.perf_counter() - start)
        start_ms += mean_ms(session, [warm_up], saved)
        first_ms = mean_ms(session, stream, saved)
        peak, end = (status_bytes(field) - before for field in ("VmHWM", "VmRSS"))
        again_ms = mean_ms(session, stream[:REPEATED], saved) if again else None
    Path(figures).write_text(json.dumps(Figures(first_ms, again_ms, start_ms, peak, end)))


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
