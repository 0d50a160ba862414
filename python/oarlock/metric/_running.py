"""Metrics that gather fetched arrays over many batches."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock._graph.build import as_list, constant
from oarlock._graph.dtypes import Array
from oarlock._graph.errors import count, unsupported
from oarlock._graph.variable import Variable
from oarlock._runtime.stateful import Stateful
from oarlock.metric._in_program import label_ranks


class Metric(Stateful, ABC):
    """`compute` may build ops, whose fetched results go to `update`; `accumulate` sums up."""

    def compute(self, *args: Any) -> Any:
        return args

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any: ...

    @abstractmethod
    def accumulate(self) -> Any: ...

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def name(self) -> Any: ...


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


class Accuracy(Metric):
    """For each k, the fraction of labels among the k highest scores. Several ks give a list."""

    total: list[int]  # For each k, the hits so far.
    count: list[int]  # For each k, the rows so far.

    def __init__(self, topk: int | Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk = tuple(count("Accuracy", "topk", k) for k in as_list(topk))
        self.maxk = max(self.topk)
        self._name = name or "acc"
        self.reset()

    def compute(self, pred: Any, label: Any, *args: Any) -> Any:
        """For each row, `maxk` floats with a 1 at the label's rank. It takes variables or arrays.

        The labels are class numbers, or one-hot.
        """
        if not isinstance(pred, Variable):
            pred, label = np.asarray(pred), np.asarray(label)
        if label.ndim == pred.ndim and label.shape[-1] > 1:
            label = label.argmax(-1)
        if isinstance(pred, Variable):
            ranks = label_ranks("Accuracy", pred, label).unsqueeze(-1)
            return (ranks == constant(range(self.maxk), "int64", [ranks])).astype("float32")
        if self.maxk == 1:
            order = pred.argmax(-1, keepdims=True)
        else:
            order = np.argsort(np.where(np.isnan(pred), -np.inf, -pred), kind="stable")
        if label.size * pred.shape[-1] != pred.size:
            raise ValueError(
                f"Accuracy: labels of {list(label.shape)} are not one for each row of the "
                f"scores, {list(pred.shape)}"
            )
        return (order[..., : self.maxk] == label.reshape(*pred.shape[:-1], 1)).astype("float32")

    def update(self, correct: ArrayLike, *args: Any) -> float | list[float]:
        """Takes in what `compute` gave, and returns the accuracy of that batch."""
        marks = np.asarray(correct)
        if marks.ndim < 2:
            raise ValueError(f"Accuracy: update takes the result of compute, not {marks.shape}")
        rows = math.prod(marks.shape[:-1])
        hits = [int(np.count_nonzero(marks[..., :k])) for k in self.topk]
        self.total = [old + new for old, new in zip(self.total, hits, strict=True)]
        self.count = [old + rows for old in self.count]
        return self._ratios(hits, rows)

    def _ratios(self, hits: list[int], rows: int) -> float | list[float]:
        ratios = [_ratio(number, rows) for number in hits]
        return ratios if len(ratios) > 1 else ratios[0]

    def accumulate(self) -> float | list[float]:
        return self._ratios(self.total, self.count[0])

    def reset(self) -> None:
        self.total = [0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]


class _Binary(Metric):
    """Counts the negatives and the positives whose predictions fall in each of some buckets."""

    def __init__(self, name: str, buckets: int) -> None:
        self._name = name
        self._counts = np.zeros((2, buckets))

    @abstractmethod
    def _buckets(self, preds: Array) -> Array: ...

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        chances, classes = np.asarray(preds), np.asarray(labels).ravel()
        if not np.all((chances >= 0) & (chances <= 1)):
            raise ValueError(f"{type(self).__name__}: the predictions must be in [0, 1]")
        buckets = self._buckets(chances).astype("int64")
        if buckets.shape != classes.shape:
            raise ValueError(
                f"{type(self).__name__}: there are {buckets.size} predictions "
                f"for {classes.size} labels"
            )
        np.add.at(self._counts, ((classes != 0).astype("int64"), buckets), 1)

    def reset(self) -> None:
        self._counts[:] = 0

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """Of the predictions from 0.5 up, the fraction whose label is 1."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name, 2)

    def _buckets(self, preds: Array) -> Array:
        return preds.ravel() >= 0.5

    def accumulate(self) -> float:
        return _ratio(self._counts[1, 1], self._counts[:, 1].sum())


class Recall(_Binary):
    """Of the labels that are 1, the fraction whose prediction is above 0.5."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name, 2)

    def _buckets(self, preds: Array) -> Array:
        return preds.ravel() > 0.5

    def accumulate(self) -> float:
        return _ratio(self._counts[1, 1], self._counts[1].sum())


class Auc(_Binary):
    """The area under the ROC curve. The predictions' last column is the probability of class 1."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        unsupported("Auc", curve=curve != "ROC")
        self._thresholds = count("Auc", "num_thresholds", num_thresholds)
        super().__init__(name, self._thresholds + 1)

    def _buckets(self, preds: Array) -> Array:
        if preds.ndim != 2 or preds.shape[1] not in (1, 2):
            raise ValueError(f"Auc: the predictions must be [batch, 2], not {list(preds.shape)}")
        return preds[:, -1] * self._thresholds

    def accumulate(self) -> float:
        negatives, positives = self._counts
        wins = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
        return _ratio(wins, positives.sum() * negatives.sum())
