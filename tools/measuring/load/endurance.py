"""Long jobs: their memory as new shapes keep coming, and their checkpoints when they are killed."""

import mmap
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import oarlock as paddle
from measuring.common.resident import allocated_bytes, status_bytes
from measuring.load import small_models
from measuring.load.child_process import Child
from measuring.workloads.definitions import Array
from oarlock import inference, static

_WIDTH = 8
_LARGEST = 100  # The limit on the number of steps, and on the batch size.
_RECENT = 16  # Each run chooses among this many of the latest shapes.


Sizes = dict[str, list[int]]  # Bytes, after a fifth, half and all of the runs.


def _sizes(run: Callable[[Array], object], runs: int, shapes: int) -> Sizes:
    rng = random.Random(0)
    sizes = range(1, _LARGEST + 1)
    order = rng.sample([(steps, rows) for steps in sizes for rows in sizes], _LARGEST**2)
    # The arena never shrinks, so it gets its full size first.
    largest = np.ones((_LARGEST, _LARGEST, _WIDTH), "float32")
    run(largest)
    resident, allocated = [], []
    for done in range(1, runs + 1):
        shape = order[(done * shapes // runs - rng.randrange(_RECENT)) % len(order)]
        run(np.ones((*shape, _WIDTH), "float32"))
        if done in (runs // 5, runs // 2, runs):
            run(largest)  # A predictor holds its last output.
            resident.append(status_bytes("VmRSS"))
            allocated.append(allocated_bytes())
    return {"resident": resident, "allocated": allocated}


def training_sizes(runs: int, shapes: int) -> Sizes:
    """The memory of a process that trains a small recurrent model on this many shapes."""
    model, executor = small_models.recurrent(_WIDTH), static.Executor()
    return _sizes(lambda batch: model.train(executor, batch), runs, shapes)


def prediction_sizes(runs: int, shapes: int) -> Sizes:
    """The same as `training_sizes`, for predictions through a predictor's handles."""
    with tempfile.TemporaryDirectory() as folder:
        predictor = inference.create_predictor(small_models.recurrent(_WIDTH).export(Path(folder)))

    def predict(batch: Array) -> Array:
        predictor.get_input_handle("x").copy_from_cpu(batch)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return _sizes(predict, runs, shapes)


class Kills(NamedTuple):
    in_saves: int
    in_writes: int  # The kills that left the temporary file behind.
    lost: int  # The kills after which the file held neither the last finished save nor the next.


class _CountingJob:
    """A job whose every step adds 1 to all of its 4 MB, and is saved."""

    def __init__(self, folder: Path) -> None:
        self._path, self._program, startup = folder / "job", static.Program(), static.Program()
        with static.program_guard(self._program, startup):
            self._counts = [static.create_global_var([1 << 18], 0, "int32", True) for _ in range(4)]
            for count in self._counts:
                paddle.increment(count)
        self._executor = static.Executor(num_threads=1)
        self._executor.run(startup)
        self.save()
        # The steps whose saves have begun and ended. A child's writes show in its parent.
        self.progress = np.frombuffer(mmap.mmap(-1, 16), "int64")

    def save(self) -> None:
        static.save(self._program, self._path)

    def load(self) -> int | None:
        """The saved step, if the file loads and all of it is from one step."""
        try:
            static.load(self._program, self._path)
        except (OSError, ValueError):
            return None
        values = np.array([count.get_value() for count in self._counts])
        return int(values.min()) if values.min() == values.max() else None

    def work(self) -> None:
        while True:
            self._executor.run(self._program)
            self.progress[0] += 1
            self.save()
            self.progress[1] += 1


def kill_saves(count: int) -> Kills:
    """Kills a job at random moments and resumes it, until `count` kills have hit a save."""
    rng, in_saves, in_writes, lost = random.Random(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as folder, static.scope_guard(static.Scope()):
        job = _CountingJob(Path(folder))
        start = time.perf_counter()
        job.save()
        save_seconds = time.perf_counter() - start
        while in_saves < count and not lost:
            resumed, child = job.progress[0], Child(job.work)
            try:
                deadline = time.monotonic() + 60
                while job.progress[0] == resumed:
                    if time.monotonic() > deadline:
                        raise ChildProcessError("the job began no save")
                    time.sleep(0.001)
                time.sleep(rng.uniform(0, 3 * save_seconds))
            finally:
                child.kill()
            begun, ended = map(int, job.progress)
            in_saves += begun > ended
            for temporary in Path(folder).glob(".oarlock-*.tmp"):
                in_writes += 1
                temporary.unlink()
            step = job.load()
            lost += step not in (begun, ended)
            job.progress[:] = step or 0
    return Kills(in_saves, in_writes, lost)
