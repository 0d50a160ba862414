"""The callbacks that every fit has: checkpoints, and the steps of the rate's schedule."""

from __future__ import annotations

import os

from oarlock._formats.files import Path
from oarlock._graph.errors import count, fail
from oarlock.callbacks._callback import Callback, Logs
from oarlock.distributed._ranks import print_once
from oarlock.optimizer import lr


class ModelCheckpoint(Callback):
    """Saves the model as `save_dir`/<epoch> every `save_freq` epochs, and as "final" at the end."""

    _settings = ("save_freq", "save_dir")

    def __init__(self, save_freq: int = 1, save_dir: Path | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = count("ModelCheckpoint", "save_freq", save_freq), save_dir

    def _save(self, name: str) -> None:
        if self.save_dir:
            path = os.path.join(self.save_dir, name)
            self.model.save(path)
            if self.params.get("verbose"):
                print_once(f"Saved {os.path.abspath(path)}")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's scheduler, if it has one, after each batch or after each epoch."""

    _settings = ("by_step", "by_epoch")

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            fail(ValueError, "LRScheduler: by_epoch=True needs by_step=False")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        if isinstance(rate := self.model._optimizer._learning_rate, lr.LRScheduler):
            rate.step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch:
            self._step()
