"""From samples to a batch, and from a batch to a feed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from oarlock._graph.variable import Variable
from oarlock.io._dataset import Subset, TensorDataset


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stacks each field of the samples along a new first axis. Strings stay a list."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, np.ndarray | np.generic | Number | Variable):
        try:
            return np.array([x.numpy() if isinstance(x, Variable) else x for x in batch])
        except ValueError:
            shapes = sorted({np.shape(sample) for sample in batch})
            raise ValueError(
                f"samples of the shapes {shapes} cannot be stacked; pad them in a collate_fn"
            ) from None
    if not isinstance(first, Mapping | Sequence):
        raise TypeError(
            "a sample must be made of arrays, numbers, strings, lists and dicts, "
            f"not of {type(first).__name__}"
        )
    if len(sizes := {len(sample) for sample in batch}) > 1:
        raise ValueError(f"the samples of a batch differ in their count of fields: {sorted(sizes)}")
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    return [default_collate_fn(field) for field in zip(*batch, strict=True)]


def stacked_rows(dataset: Any, indices: Sequence[int]) -> list[Any] | None:
    """What `default_collate_fn` gives for these samples, or None unless they are rows of arrays.

    One gather for each field is many times as fast as a call for each sample.
    """
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
    if type(dataset) is not TensorDataset:
        return None
    rows = np.asarray(indices)
    if rows.dtype.kind != "i" or any(x.dtype.kind not in "biuf" for x in dataset.tensors):
        return None
    return [np.ascontiguousarray(x[rows]) for x in dataset.tensors]


def _fields(batch: Any) -> Iterator[Any]:
    if isinstance(batch, Mapping | list | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _fields(part)
    else:
        yield batch


def as_feed(batch: Any, names: list[str]) -> dict[str, Any]:
    """Pairs the batch's fields with the names in order, unless it is a dict that has all names."""
    if isinstance(batch, Mapping) and all(name in batch for name in names):
        return {name: batch[name] for name in names}
    fields = list(_fields(batch))
    if len(fields) != len(names):
        raise ValueError(f"DataLoader: a batch has {len(fields)} fields, but feed_list is {names}")
    return dict(zip(names, fields, strict=True))
