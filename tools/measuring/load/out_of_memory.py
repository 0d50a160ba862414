"""Running out of memory at many points of a call. It needs Linux and glibc.

A child process caps its address space, takes all that its heap has free, and then allows itself a
little more. With each allowance, another allocation of the call is the first to fail.
"""

import ctypes
import functools
import resource
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from measuring.common.resident import status_bytes
from measuring.load import small_models
from measuring.load.child_process import Child
from oarlock import inference, static

DONE, REFUSED = "done", "MemoryError"
_PAGE = 4096


class Trial(NamedTuple):
    model: small_models.Model
    call: Callable[[], object]  # It returns arrays of one shape, or None.
    enough: int  # An allowance, in bytes, with which it succeeds.


def _training(model: small_models.Model, rows: int, threads: int, enough: int) -> Trial:
    executor, batch = static.Executor(num_threads=threads), model.batch(4, rows)
    return Trial(model, lambda: model.train(executor, batch), enough)


def planning(_: Path) -> Trial:
    return _training(small_models.recurrent(8, layers=8), 2, threads=1, enough=4 << 20)


def arena(_: Path) -> Trial:
    return _training(small_models.recurrent(32), 2048, threads=1, enough=16 << 20)


def threads(_: Path) -> Trial:
    return _training(small_models.recurrent(64), 128, threads=4, enough=28 << 20)


def fetches(_: Path) -> Trial:
    model, executor = small_models.plain(32), static.Executor(num_threads=1)
    feed, wanted = {"x": model.batch(4, 2048)}, [model.output, model.x]
    run = functools.partial(executor.run, model.program, feed, wanted, scope=model.scope)
    results = [run()]  # These are kept, or else the next run would reuse their memory.

    def call() -> object:
        results.append(run())
        return results[-1]

    return Trial(model, call, 4 << 20)


def _on_checkpoint(call: Callable[..., None], model: small_models.Model, folder: Path) -> None:
    with static.scope_guard(model.scope):
        call(model.program, folder / "checkpoint")


def saving(folder: Path) -> Trial:
    model = small_models.plain(64, layers=8)
    return Trial(model, lambda: _on_checkpoint(static.save, model, folder), 2 << 20)


def loading(folder: Path) -> Trial:
    model = small_models.plain(256, layers=2)
    _on_checkpoint(static.save, model, folder)
    model.train(static.Executor(num_threads=1), model.batch(1, 1))
    return Trial(model, lambda: _on_checkpoint(static.load, model, folder), 6 << 20)


def new_predictor(folder: Path) -> Trial:
    model = small_models.recurrent(128, layers=4)
    config, batch = model.export(folder), model.batch(4, 4)
    return Trial(model, lambda: inference.create_predictor(config).run([batch]), 2 << 20)


def prediction(folder: Path) -> Trial:
    model = small_models.recurrent(128, layers=4)
    predictor, batch = inference.create_predictor(model.export(folder)), model.batch(4, 256)
    return Trial(model, lambda: predictor.run([batch]), 4 << 20)


TRIALS = {
    "planning": planning,
    "the arena": arena,
    "the fetches": fetches,
    "starting threads": threads,
    "a prediction": prediction,
    "saving": saving,
    "loading": loading,
    "making a predictor": new_predictor,
}


def _cap(limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _call_within(call: Callable[[], object], allowance: int) -> object:
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    before, size = resource.getrlimit(resource.RLIMIT_AS), status_bytes("VmSize")
    try:
        _cap(size)
        for piece in (1 << 16, 1 << 10, 64):
            while malloc(piece):
                pass
        _cap(size + allowance)
        return call()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def _fingerprint(trial: Trial, result: object) -> int:
    return hash((np.array(result, "float64").tobytes(), *sorted(trial.model.values().items())))


def _outcome(trial: Trial, allowance: int, expected: int) -> str:
    before = trial.model.values()
    try:
        outcome, result = DONE, _call_within(trial.call, allowance)
    except MemoryError:
        if trial.model.values() != before:
            return "weights changed"
        outcome, result = REFUSED, trial.call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return outcome if _fingerprint(trial, result) == expected else "wrong result"


def outcomes_under_limits(name: str, points: int) -> Counter[str]:
    """Counts the call's outcomes under `points` allowances, from none to enough.

    DONE and REFUSED are the good outcomes. Both mean that the call gave the usual bytes. REFUSED
    means that it did so only the second time, after a MemoryError that changed no weight.
    """
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        trial = TRIALS[name](Path(folder))
        expected = Child(lambda: _fingerprint(trial, trial.call())).result()
        for point in range(points):
            allowance = trial.enough * point // max(points - 1, 1) // _PAGE * _PAGE
            try:
                outcome = Child(functools.partial(_outcome, trial, allowance, expected)).result()
            except ChildProcessError as error:
                outcome = str(error)
            outcomes[outcome] += 1
    return outcomes
