"""Makes an optimizer data-parallel."""

from __future__ import annotations

from typing import Any, TypeVar

from oarlock import _core
from oarlock._graph.backward import Named
from oarlock._graph.build import record_source_line
from oarlock._graph.errors import add_source_line, fail, number, unsupported
from oarlock._graph.program import (
    Operator,
    Program,
    current_trace,
    default_startup_program,
    update_guard,
)
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing
from oarlock.distributed._collectives import wait_for_all
from oarlock.distributed._ranks import get_rank, get_world_size, init_parallel_env
from oarlock.distributed._sharing import share_values
from oarlock.incubate.optimizer import GradientMergeOptimizer
from oarlock.nn import Layer
from oarlock.optimizer._optimizer import GivenPairs, Optimizer, Pairs, trained_pairs
from oarlock.optimizer._traced import take_step

__all__ = [
    "DistributedStrategy",
    "barrier_worker",
    "distributed_model",
    "distributed_optimizer",
    "init",
    "is_first_worker",
    "worker_index",
    "worker_num",
]

_L = TypeVar("_L", bound=Layer)
# What a distributed optimizer takes from the one that it wraps.
_INNER_METHODS = (
    "backward",
    "clear_grad",
    "clear_gradients",
    "get_lr",
    "set_lr",
    "set_state_dict",
    "state_dict",
)


class DistributedStrategy:
    """Sets whether gradients are averaged in buckets, and a bucket's largest size in megabytes.

    Neither setting changes a result.
    """

    __slots__ = ("fuse_all_reduce_ops", "fuse_grad_size_in_MB")

    def __init__(self) -> None:
        self.fuse_all_reduce_ops = True
        self.fuse_grad_size_in_MB: float = 32


_strategy = DistributedStrategy()


def _checked(strategy: DistributedStrategy | None) -> DistributedStrategy:
    if not isinstance(strategy, DistributedStrategy | None):
        fail(TypeError, f"strategy must be a DistributedStrategy, not {type(strategy).__name__}")
    return strategy or _strategy


def init(
    role_maker: None = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: str = "INFO",
) -> None:
    """As `init_parallel_env`. Training is always collective: there are no parameter servers."""
    global _strategy
    unsupported("fleet.init", role_maker=role_maker is not None)
    _strategy = _checked(strategy or DistributedStrategy())
    init_parallel_env()


def worker_index() -> int:
    return get_rank()


def worker_num() -> int:
    return get_world_size()


def is_first_worker() -> bool:
    return get_rank() == 0


def barrier_worker() -> None:
    """Waits for all ranks at once."""
    wait_for_all()


class _DistributedOptimizer:
    def __init__(self, inner: Optimizer | GradientMergeOptimizer, bucket_bytes: int) -> None:
        self._inner, self._bucket_bytes = inner, bucket_bytes
        self._has_shared = False

    def step(self) -> None:
        """As the inner optimizer's, with mean gradients. The first starts from rank 0's weights."""
        if not isinstance(self._inner, Optimizer):
            fail(TypeError, "GradientMergeOptimizer has no step(); call backward() several times")
        parameters = self._inner._stepped()
        if not self._has_shared:
            trace = current_trace()
            share_values([*parameters, *(trace.program._borrowed.values() if trace else ())])
            self._has_shared = True
        take_step(parameters, lambda pairs: self._apply(trained_pairs(pairs), None))

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Named = None,
        no_grad_set: Named = None,
        *,
        parameters: Named = None,
    ) -> tuple[list[Operator], Pairs]:
        """Returns the update ops, and each parameter with its mean gradient."""
        if (trace := current_trace()) is not None and trace.gradients.losses:
            self.step()
            return [], []
        given = parameters if parameter_list is None else parameter_list
        with self._inner._once(loss, given) as chosen:
            pairs = self._inner.backward(loss, startup_program, chosen, no_grad_set)
            return self._apply(trained_pairs(pairs), startup_program)

    def apply_gradients(self, params_grads: GivenPairs) -> list[Operator]:
        return self._apply(trained_pairs(params_grads), None)[0]

    @add_source_line()
    def _apply(self, pairs: Pairs, startup: Program | None) -> tuple[list[Operator], Pairs]:
        main = pairs[0][0]._program
        with update_guard(main, startup):
            if main._trace is None:
                _core.share_first_values(record_source_line(default_startup_program()))
            record_source_line(main)
            means = _core.average_gradients(
                [(p._var, g._var) for p, g in pairs], self._bucket_bytes
            )
            pairs = [(p, Variable(main, mean)) for (p, _), mean in zip(pairs, means, strict=True)]
            return self._inner.apply_gradients(pairs), pairs

    def __getattr__(self, name: str) -> Any:
        if name not in _INNER_METHODS:
            raise AttributeError(f"a distributed optimizer has no {name!r}", name=name)
        return getattr(self._inner, name)


def distributed_optimizer(
    optimizer: Optimizer | GradientMergeOptimizer, strategy: DistributedStrategy | None = None
) -> _DistributedOptimizer:
    """Wraps an optimizer so that it uses the mean gradient of all ranks.

    All ranks start from the weights of rank 0. The mean is ((g0 + g1) + ...) times 1 / ranks, as in
    GradientMergeOptimizer. Clipping and decay see that result.
    """
    if not isinstance(optimizer, Optimizer | GradientMergeOptimizer):
        fail(TypeError, f"distributed_optimizer takes an optimizer, not {optimizer!r}")
    strategy = _checked(strategy)
    size = number(
        "DistributedStrategy", "fuse_grad_size_in_MB", strategy.fuse_grad_size_in_MB, least=0
    )
    init_parallel_env()
    bucket_bytes = int(min(size, 2**40) * 2**20) if strategy.fuse_all_reduce_ops else 0
    return _DistributedOptimizer(optimizer, bucket_bytes)


def distributed_model(model: _L) -> _L:
    """Gives the layer rank 0's weights and returns it. `distributed_optimizer` averages."""
    if not isinstance(model, Layer):
        fail(TypeError, f"distributed_model takes a Layer, not {model!r}")
    share_values([*model.parameters(), *model.buffers()])
    return model


explain_missing(__name__)
