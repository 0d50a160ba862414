"""The training loop, which can go on from a checkpoint after any step of the optimizer."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from typing import Any

from oarlock._formats.files import Path
from oarlock._graph.errors import fail
from oarlock._model import checkpoint
from oarlock._model.data import Batches
from oarlock._model.passes import Callbacks, log_result, reset_metrics, run_pass
from oarlock._model.steps import Steps
from oarlock._runtime.stateful import is_plain
from oarlock.callbacks import ModelCheckpoint
from oarlock.distributed._ranks import get_rank, get_world_size, print_once
from oarlock.distributed._sharing import from_first_rank, gather_objects, share_values


@dataclasses.dataclass
class _Position:
    epoch: int = 0
    step: int = 0  # The batches of this epoch that are done.
    total: int = 0  # Those of all epochs.


@dataclasses.dataclass
class Fit:
    """One call of `Model.fit`."""

    model: Any
    steps: Steps
    callbacks: Callbacks
    train_data: Batches
    eval_data: Batches | None
    epochs: int
    eval_freq: int
    accumulate: int
    num_iters: int | None
    save_dir: Path | None
    save_freq: int
    save_steps: int | None

    def __post_init__(self) -> None:
        self._at, self._logs = _Position(), dict[str, Any]()
        self._variables = checkpoint.variables_of(self.steps, self.model._optimizer._stepped())

    def run(self, resume: bool) -> None:
        saved = self._find_checkpoint() if resume else None
        if saved is None:
            from_first_rank(self._keep_earlier_files, "the start of a fit")
        share_values(self._variables)
        reset_metrics(self.steps)
        self.model.stop_training = False
        self.callbacks.call("on_train_begin", None)
        if saved is not None:
            self._resume(saved)
        while self._at.step > 0 or (self._at.epoch < self.epochs and not self.model.stop_training):
            self._run_epoch()
        self.callbacks.call("on_train_end", self._logs)
        gather_objects(None, "the end of a fit")  # Any rank may now read what rank 0 has written.

    def _run_epoch(self) -> None:
        at, model = self._at, self.model
        if at.step == 0:
            self._logs = {}
            self.callbacks.call("on_epoch_begin", at.epoch, None)
        self._train()
        reset_metrics(self.steps)
        self.callbacks.call("on_epoch_end", at.epoch, self._logs)
        if self.eval_data is not None and at.epoch % self.eval_freq == 0:
            model.mode = "eval"
            run_pass(self.steps, "eval", self.eval_data, self.callbacks)
        model.stop_training = any(gather_objects(bool(model.stop_training), "the end of an epoch"))
        is_due = at.epoch % self.save_freq == 0 or self.save_steps is not None
        at.epoch, at.step = at.epoch + 1, 0
        if is_due or at.epoch == self.epochs or model.stop_training:
            self._save()

    def _train(self) -> None:
        at, steps, logs, call = self._at, self.steps, self._logs, self.callbacks.call
        ranks, updated, saved_at = get_world_size(), True, at.total
        self.model.mode = "train"
        for batch in self.train_data:
            call("on_train_batch_begin", at.step, logs)
            updated = (at.step + 1) % self.accumulate == 0 or at.step + 1 == self.train_data.steps
            result = steps.run("train", *steps.split(batch, "train"), updated)
            log_result(steps, result, at.step, logs)
            logs["batch_size"] *= ranks
            call("on_train_batch_end", at.step, logs)
            at.step, at.total = at.step + 1, at.total + 1
            if self.num_iters is not None and at.total >= self.num_iters:
                self.model.stop_training = True
                return
            # A checkpoint holds no gradients, so it waits for the step that uses them.
            if self.save_steps is not None and updated and at.total - saved_at >= self.save_steps:
                self._save()
                saved_at = at.total
        if not updated:  # The data has no length, so the last batch was not known to be the last.
            steps.update()
        if at.step == 0:
            message = f"fit: the data gave no batch in epoch {at.epoch + 1}"
            if at.total == 0:
                fail(ValueError, message)
            warnings.warn(f"{message}. For a generator, pass its function", stacklevel=5)
            self.model.stop_training = True

    def _keep_earlier_files(self) -> None:
        own = [x.save_dir for x in self.callbacks if isinstance(x, ModelCheckpoint)]
        for folder in {str(x) for x in (self.save_dir, *own) if x}:
            checkpoint.keep_earlier_files(folder)

    def _setup(self) -> dict[str, Any]:
        """What must be the same in a fit that resumes."""
        return {
            "the ranks": get_world_size(),
            "the batches in an epoch": self.train_data.steps,
            "accumulate_grad_batches": self.accumulate,
            "the optimizer": type(self.model._optimizer).__name__,
            "the metrics": self.steps.names(),
            "the use of eval_data": self.eval_data is not None,
            "the callbacks with a state": [type(x).__name__ for x in self._stateful_callbacks],
            "the weights": [f"{x.dtype}{list(x.shape)}" for x in self._variables],
        }

    @functools.cached_property
    def _stateful_callbacks(self) -> list[Any]:
        """Others of our own, such as the progress bar, may come and go between runs."""
        return [
            x
            for x in self.callbacks
            if not type(x).__module__.startswith("oarlock.") or x.state_dict()
        ]

    def _save(self) -> None:
        if self.save_dir is None:
            return
        own = {
            "train_data": self.train_data.state_dict(self._at.step),
            "eval_data": self.eval_data and self.eval_data.state_dict(0),
            "objects": [x.state_dict() for x in (*self.steps.metrics, *self._stateful_callbacks)],
            "random": checkpoint.read_host_random(),
            "logs": {name: value for name, value in self._logs.items() if is_plain(value)},
            "stop_training": bool(self.model.stop_training),
        }
        ranks = gather_objects(own, "a checkpoint")
        if get_rank() == 0:
            state = {
                "setup": self._setup(),
                "position": dataclasses.asdict(self._at),
                "values": checkpoint.read_values(self._variables),
                "optimizer": self.model._optimizer.state_dict(),
                "ranks": ranks,
            }
            checkpoint.write(self.save_dir, state)

    def _find_checkpoint(self) -> dict[str, Any] | None:
        if (folder := self.save_dir) is None:
            fail(ValueError, "fit: resume=True needs a save_dir")
        saved = from_first_rank(lambda: checkpoint.read(folder), "the checkpoint to resume")
        if saved is None:
            return None
        for what, now in self._setup().items():
            if (then := saved["setup"][what]) != now:
                fail(
                    ValueError,
                    f"fit: the checkpoint in {str(folder)!r} cannot be resumed, since it differs "
                    f"in {what}: {then} there, and {now} here. Start anew with resume=False",
                )
        return saved

    def _resume(self, saved: dict[str, Any]) -> None:
        at = self._at = _Position(**saved["position"])
        own = saved["ranks"][get_rank()]
        if at.step == 0 and (at.epoch >= self.epochs or own["stop_training"]):
            print_once(f"The fit in {self.save_dir} ended after {at.epoch} epochs: loading it")
        else:
            print_once(f"Resuming from {self.save_dir} at epoch {at.epoch + 1}, step {at.step + 1}")
        if at.step > 0:  # The checkpoint then undoes whatever this call repeats.
            self.callbacks.call("on_epoch_begin", at.epoch, None)
        self.model._optimizer.set_state_dict(saved["optimizer"])
        checkpoint.write_values(self._variables, saved["values"])
        checkpoint.write_host_random(own["random"])
        self.train_data.resume(own["train_data"], at.step)
        if self.eval_data is not None:
            self.eval_data.resume(own["eval_data"], 0)
        objects = (*self.steps.metrics, *self._stateful_callbacks)
        for each, state in zip(objects, own["objects"], strict=True):
            each.set_state_dict(state)
        self._logs, self.model.stop_training = own["logs"], own["stop_training"]
