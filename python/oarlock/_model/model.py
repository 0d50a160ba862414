"""`paddle.Model`."""

from __future__ import annotations

import inspect
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock import _core, jit
from oarlock._formats import objects
from oarlock._formats.files import Path
from oarlock._graph.errors import count, fail, one_of, unsupported
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.program import is_guarded
from oarlock._graph.variable import Variable
from oarlock._missing import explains_missing
from oarlock._model import sizes
from oarlock._model.data import Batches, as_loader
from oarlock._model.fit import Fit
from oarlock._model.passes import Callbacks, run_pass
from oarlock._model.steps import Result, Steps, to_list
from oarlock._runtime.strategy import BuildStrategy
from oarlock._trace.values import choose_values
from oarlock.callbacks import Callback, EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger
from oarlock.distributed import fleet
from oarlock.distributed._ranks import get_rank, get_world_size
from oarlock.distributed._sharing import from_first_rank
from oarlock.metric import Metric
from oarlock.nn import Layer
from oarlock.optimizer import Optimizer


def _all_of(kind: type, name: str, given: Any) -> list[Any]:
    for each in to_list(given):
        if not isinstance(each, kind):
            fail(TypeError, f"Model: {name} must be of the type {kind.__name__}, not {each!r}")
    return to_list(given)


def _optional_count(function: str, name: str, value: int | None) -> int | None:
    return None if value is None else count(function, name, value)


def _stacked(batches: Sequence[Any]) -> Any:
    """As `numpy.vstack`, which makes rows of 1-D outputs. Those of several lengths are joined."""
    is_ragged = batches[0].ndim == 1 and len({len(x) for x in batches}) > 1
    return np.concatenate(batches) if is_ragged else np.vstack(batches)


@explains_missing
class Model:
    """Trains, evaluates and runs a network. Each step is one traced program.

    The first fields of a batch are the network's inputs: as many as `inputs` has specs, or else as
    `forward` has parameters. The loss and the metrics get the outputs and then the other fields.
    """

    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        if not isinstance(network, Layer):
            fail(TypeError, f"Model: it takes a Layer, not {network!r}")
        if isinstance(inputs, dict):
            order = list(inspect.signature(network.forward).parameters)
            if not set(inputs) <= set(order):
                fail(ValueError, f"Model: forward takes {order}, but inputs has {list(inputs)}")
            inputs = [inputs[name] for name in order if name in inputs]
        self._inputs = _all_of(InputSpec, "inputs", inputs)
        self._labels = _all_of(InputSpec, "labels", labels)
        if not is_guarded():
            choose_values()
        self.network, self.mode, self.stop_training = network, "train", False
        self._steps = Steps(network, len(self._inputs) or None, len(self._labels) or None)
        self._optimizer: Any = None
        self._loss: Any = None
        self._metrics: list[Metric] = []

    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: Any = None,
        *,
        build_strategy: BuildStrategy | None = None,
    ) -> None:
        """`loss` may give a list of losses, whose sum is minimized."""
        is_plain = not amp_configs or amp_configs in ("O0", {"level": "O0"})
        unsupported("prepare", amp_configs=not is_plain)
        stepped = optimizer
        if isinstance(optimizer, fleet._DistributedOptimizer):
            optimizer = optimizer._inner
        if not isinstance(optimizer, Optimizer | None):
            fail(TypeError, f"prepare: it takes an optimizer, not {optimizer!r}")
        if loss is not None and not callable(loss):
            fail(TypeError, f"prepare: the loss must be a Layer or a function, not {loss!r}")
        if not isinstance(build_strategy, BuildStrategy | None):
            fail(TypeError, f"prepare: build_strategy cannot be {build_strategy!r}")
        self._metrics = _all_of(Metric, "metrics", metrics)
        if optimizer is not None and optimizer._parameters is None:
            optimizer._parameters = list(self.network.parameters())
        if optimizer is not None and stepped is optimizer and get_world_size() > 1:
            stepped = fleet.distributed_optimizer(optimizer)
        self._optimizer, self._loss = optimizer, loss
        self._steps.prepare(stepped, loss, self._metrics, build_strategy)

    def parameters(self, include_sublayers: bool = True) -> list[Variable]:
        return self.network.parameters(include_sublayers)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """As `paddle.summary`. By default the sizes are those of the specs or of past batches."""
        return sizes.summary(self.network, input_size or self._specs("summary"), dtype)

    def _specs(self, function: str) -> list[InputSpec]:
        if not (self._inputs or self._steps.seen):
            fail(RuntimeError, f"{function}: give the Model its inputs, or run a batch first")
        return self._inputs or self._steps.seen

    # Single batches.

    def _run(self, mode: str, inputs: Any, labels: Any, update: bool = True) -> Result:
        self.mode = mode
        return self._steps.run(mode, to_list(inputs), to_list(labels), update)

    def _outcome(self, result: Result) -> Any:
        metrics = self._steps.count(result)
        return (result.losses, metrics) if result.losses and metrics else result.losses or metrics

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Returns the losses, or (losses, metrics). Without `update`, the gradients add up."""
        return self._outcome(self._run("train", inputs, labels, update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Returns the losses, the metrics, or the pair of both."""
        return self._outcome(self._run("eval", inputs, labels))

    def predict_batch(self, inputs: Any) -> list[Any]:
        return self._run("predict", inputs, None).outputs

    def explain(self, inputs: Any, labels: Any = None, mode: str = "train") -> _core.Explanation:
        """The plan of a step of "train", "eval" or "predict" for this batch, without running it."""
        one_of("explain", "mode", mode, "train", "eval", "predict")
        return self._steps.explain(mode, to_list(inputs), to_list(labels))

    # Passes over data: a Dataset, a DataLoader, or an iterable or a generator function of batches.

    def _batches(self, mode: str, data: Any, *loading: Any, **order: bool) -> Batches:
        if getattr(type(self), f"{mode}_batch") is not getattr(Model, f"{mode}_batch"):
            fail(
                NotImplementedError,
                f"Model: a pass would not call the {mode}_batch of {type(self).__name__}; call it "
                "from your own loop, or move its work into the network, the loss or a callback",
            )
        return Batches(as_loader(data, *loading, **order), for_training=mode == "train")

    def _callbacks(
        self,
        given: Any,
        verbose: int,
        log_freq: int = 2,
        save_freq: int = 1,
        save_dir: Path | None = None,
        **params: Any,
    ) -> Callbacks:
        callbacks = Callbacks(_all_of(Callback, "callbacks", given))
        defaults: list[tuple[int, Callback]] = [
            (len(callbacks), LRScheduler()),
            (len(callbacks), ModelCheckpoint(save_freq, save_dir)),
            *([(0, ProgBarLogger(log_freq, verbose))] if verbose else []),
        ]
        for position, default in defaults:
            if not any(isinstance(each, type(default)) for each in callbacks):
                callbacks.insert(position, default)
        for each in callbacks:
            if isinstance(each, EarlyStopping):
                each.save_dir = save_dir
        callbacks.call("set_model", self)
        unknown = dict.fromkeys(["batch_size", "epochs", "steps"])
        known = {"verbose": verbose, "metrics": self._steps.names()}
        callbacks.call("set_params", unknown | known | params)
        return callbacks

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: Path | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callback | Sequence[Callback] | None = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
        *,
        resume: bool = False,
        save_steps: int | None = None,
    ) -> None:
        """Trains for `epochs`, or else for `num_iters` batches.

        `batch_size` may be a pair, for training and for evaluation. With a `save_dir`, the whole
        state of the fit is saved every `save_freq` epochs, and every `save_steps` batches. `resume`
        goes on from that state if there is one. Otherwise an earlier fit's files are set aside.
        """
        if self._optimizer is None or self._loss is None:
            fail(RuntimeError, "fit: first call prepare(optimizer, loss)")
        batch_sizes = [count("fit", "batch_size", size) for size in to_list(batch_size)]
        if len(batch_sizes) not in (1, 2):
            fail(ValueError, f"fit: batch_size must be one size or two, not {batch_size}")
        if save_steps is not None and not save_dir:
            fail(ValueError, "fit: save_steps needs a save_dir")
        # Reading ahead would put NumPy's global generator ahead of a checkpoint within an epoch.
        order = {"shuffle": shuffle, "drop_last": drop_last, "reads_ahead": save_steps is None}
        training = self._batches("train", train_data, batch_sizes[0], num_workers, **order)
        evaluation = None
        if eval_data is not None:
            evaluation = self._batches("eval", eval_data, batch_sizes[-1], num_workers)
        epochs, steps = count("fit", "epochs", epochs, least=0), training.steps
        if (num_iters := _optional_count("fit", "num_iters", num_iters)) and steps:
            epochs, steps = -(-num_iters // steps), min(num_iters, steps)
        chosen = self._callbacks(
            callbacks, verbose, log_freq, save_freq, save_dir or None, epochs=epochs, steps=steps
        )
        if evaluation is None and any(isinstance(each, EarlyStopping) for each in chosen):
            warnings.warn("EarlyStopping has no effect without eval_data", stacklevel=2)
        Fit(
            self,
            self._steps,
            chosen,
            training,
            evaluation,
            epochs=epochs,
            eval_freq=count("fit", "eval_freq", eval_freq),
            accumulate=count("fit", "accumulate_grad_batches", accumulate_grad_batches),
            num_iters=num_iters,
            save_dir=save_dir or None,
            save_freq=save_freq,
            save_steps=_optional_count("fit", "save_steps", save_steps),
        ).run(resume)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callback | Sequence[Callback] | None = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """The metrics of all the data. As in Paddle, "loss" lists the last batch's losses."""
        batches = self._batches("eval", eval_data, batch_size, num_workers)
        most = _optional_count("evaluate", "num_iters", num_iters)
        chosen, self.mode = self._callbacks(callbacks, verbose, log_freq), "eval"
        logs, _ = run_pass(self._steps, "eval", batches, chosen, most)
        return {name: logs[name] for name in self._steps.names()}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callback | Sequence[Callback] | None = None,
    ) -> list[Any]:
        """For each output, a tuple with its array for each batch, or else those stacked."""
        batches = self._batches("predict", test_data, batch_size, num_workers)
        chosen, self.mode = self._callbacks(callbacks, verbose, metrics=[]), "predict"
        outputs = zip(*run_pass(self._steps, "predict", batches, chosen)[1], strict=True)
        return [_stacked(each) if stack_outputs else each for each in outputs]

    # Files. Rank 0 writes and reads them.

    def save(self, path: Path, training: bool = True) -> None:
        """Writes `path` + ".pdparams" and ".pdopt", or else an inference model by `jit.save`."""
        if not os.path.basename(prefix := os.fspath(path)):
            fail(ValueError, f"save: the path must end in a prefix for the files, not {prefix!r}")
        if get_rank() != 0:
            return
        if not training:
            jit.save(self.network, prefix, self._specs("save"))
            return
        objects.save(self.network.state_dict(), f"{prefix}.pdparams")
        if self._optimizer is not None:
            objects.save(self._optimizer.state_dict(), f"{prefix}.pdopt")

    def load(self, path: Path, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Loads what `save` wrote. `skip_mismatch` leaves out weights that are absent or misshapen.

        The optimizer's state is loaded if there is one, and no weight was left out.
        """
        prefix = re.sub(r"\.(pdparams|pdopt|pdmodel)$", "", os.fspath(path))
        wants_state = self._optimizer is not None and not reset_optimizer

        def read() -> list[Any]:
            has_state = wants_state and os.path.exists(f"{prefix}.pdopt")
            files = [f"{prefix}.pdparams", f"{prefix}.pdopt" if has_state else None]
            return [file and objects.load(file, return_numpy=True) for file in files]

        weights, state = from_first_rank(read, "Model.load, which all ranks must call")
        if not isinstance(weights, dict):
            fail(ValueError, f"load: {prefix}.pdparams holds no dict of weights")
        own, matching = self.network.state_dict(), {}
        for key, x in own.items():
            if key in weights and np.shape(weights[key]) == tuple(x.shape):
                matching[key] = weights[key]
                continue
            found = f"the shape {list(np.shape(weights[key]))}" if key in weights else "no value"
            problem = f"{key!r} is {list(x.shape)}, but {prefix}.pdparams has {found} for it"
            if not skip_mismatch:
                fail(ValueError, f"load: {problem}; skip_mismatch=True would leave it out")
            warnings.warn(f"Skipped: {problem}", stacklevel=2)
        if state is None or len(matching) < len(own):
            self.network.set_state_dict(matching)
            return
        before = {key: own[key].numpy() for key in matching}
        self.network.set_state_dict(matching)
        try:
            self._optimizer.set_state_dict(state)
        except ValueError as error:
            self.network.set_state_dict(before)
            raise ValueError(
                f"load: {prefix}.pdopt does not fit; reset_optimizer=True loads only the weights. "
                f"{error}"
            ) from None
