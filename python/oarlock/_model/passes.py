"""One pass over the data, with its calls of the callbacks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from oarlock._graph.errors import fail
from oarlock._model.data import Batches
from oarlock._model.steps import Result, Steps, to_list
from oarlock.callbacks import Callback
from oarlock.distributed._ranks import get_world_size
from oarlock.distributed._sharing import gather_objects, share_values


class Callbacks(list[Callback]):
    def call(self, method: str, *arguments: Any) -> None:
        for callback in self:
            getattr(callback, method)(*arguments)


def log_result(steps: Steps, result: Result, step: int, logs: dict[str, Any]) -> None:
    """Counts a batch in the metrics, and writes the outcome into the logs."""
    if result.losses:
        logs["loss"] = [float(x.item() if x.size == 1 else x.mean()) for x in result.losses]
    if result.computed:
        steps.count(result)
        for metric in steps.metrics:
            names, values = to_list(metric.name()), to_list(metric.accumulate())
            if len(names) != len(values):
                kind = type(metric).__name__
                fail(ValueError, f"{kind} has the names {names}, but it accumulates to {values}")
            logs.update(zip(names, values, strict=True))
    logs["step"], logs["batch_size"] = step, result.size


def reset_metrics(steps: Steps) -> None:
    for metric in steps.metrics:
        metric.reset()


def _results(steps: Steps, mode: str, batches: Batches) -> Iterator[Callable[[], Result]]:
    """Yields what gives each batch's result. All ranks get all results, in one process's order."""

    def run(batch: Any) -> Result:
        return steps.run(mode, *steps.split(batch, mode))

    if get_world_size() == 1:
        yield from (functools.partial(run, batch) for batch in batches)
        return
    for own in itertools.chain(map(run, batches), itertools.repeat(None)):
        gathered = gather_objects(own, f"the results of Model's {mode} pass")
        if all(result is None for result in gathered):
            return
        yield from (functools.partial(Result, *each) for each in gathered if each is not None)


def run_pass(
    steps: Steps, mode: str, batches: Batches, callbacks: Callbacks, most: int | None = None
) -> tuple[dict[str, Any], list[list[Any]]]:
    """Evaluates or predicts. Returns the last logs, and a prediction's outputs for each batch."""
    network, logs, outputs = steps.network, dict[str, Any](), []
    total = batches.steps if most is None else min(most, batches.steps or most)
    about = {"steps": total, "metrics": steps.names()} if mode == "eval" else {"steps": total}
    share_values([*network.parameters(), *network.buffers()])
    callbacks.call(f"on_{mode}_begin", about)
    if mode == "eval":
        reset_metrics(steps)
    for step, compute in enumerate(itertools.islice(_results(steps, mode, batches), most)):
        callbacks.call(f"on_{mode}_batch_begin", step, logs)
        result = compute()
        log_result(steps, result, step, logs)
        if mode == "predict":
            outputs.append(result.outputs)
        callbacks.call(f"on_{mode}_batch_end", step, logs)
    if mode == "eval":
        reset_metrics(steps)
        if not logs:
            fail(ValueError, "Model: the evaluation data has no batch; a generator runs only once")
    share_values([])  # A rank with one batch more may have drawn more random numbers.
    callbacks.call(f"on_{mode}_end", logs)
    return logs, outputs
