"""The base of callbacks."""

from __future__ import annotations

from typing import Any, ClassVar

from oarlock._runtime.stateful import Stateful

# The losses as a list, each metric by its name, "step" and "batch_size". It is None at the
# beginning of training and of an epoch.
Logs = Any


class Callback(Stateful):
    """A subclass overrides any `on_...` methods. `self.model.stop_training = True` ends a fit.

    A resumed fit restores the attributes that are plain data, after `on_train_begin`.
    """

    model: Any = None
    params: dict[str, Any]  # "batch_size", "epochs", "steps", "verbose" and "metrics".
    # The attributes that a resumed fit takes from its own script, and not from the checkpoint.
    _settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        self.params = {}

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def state_dict(self) -> dict[str, Any]:
        left_out = ("model", "params", *self._settings)
        return {name: x for name, x in super().state_dict().items() if name not in left_out}

    def on_train_begin(self, logs: Logs = None) -> None: ...

    def on_train_end(self, logs: Logs = None) -> None: ...

    def on_eval_begin(self, logs: Logs = None) -> None: ...

    def on_eval_end(self, logs: Logs = None) -> None: ...

    def on_predict_begin(self, logs: Logs = None) -> None: ...

    def on_predict_end(self, logs: Logs = None) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None: ...

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None: ...

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None: ...

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None: ...

    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None: ...

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None: ...

    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None: ...

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None: ...
