"""The tensor functions, all of which the top-level package has too.

Paddle sorts them into submodules. Here each of those is another name for this module.
"""

# ruff: noqa: F403

import sys as _sys
import types as _types
import typing as _typing

import numpy as _numpy

from oarlock import _missing
from oarlock._graph import dtypes as _dtypes
from oarlock._graph.dtypes import is_complex as is_complex
from oarlock._graph.dtypes import is_floating_point as is_floating_point
from oarlock._graph.dtypes import is_integer as is_integer
from oarlock._graph.variable import Variable as _Variable
from oarlock._ops import linalg as _linalg
from oarlock._ops.bits import *
from oarlock._ops.counting import *
from oarlock._ops.creation import *
from oarlock._ops.distances import *
from oarlock._ops.gather import *
from oarlock._ops.linalg import cholesky as cholesky
from oarlock._ops.linalg import eigvalsh as eigvalsh
from oarlock._ops.linalg import norm as norm
from oarlock._ops.manipulation import *
from oarlock._ops.math import *
from oarlock._ops.matrices import *
from oarlock._ops.numerics import *
from oarlock._ops.quantiles import *
from oarlock._ops.random import *
from oarlock._ops.rearrange import *
from oarlock._ops.reductions import *
from oarlock._ops.search import *
from oarlock._ops.special import *
from oarlock._ops.spellings import *
from oarlock._ops.stacking import *
from oarlock._ops.statistics import *
from oarlock._trace import array as _array
from oarlock._trace import dispatch as _dispatch
from oarlock._trace import in_place as _in_place
from oarlock._trace import methods as _methods
from oarlock._trace.modes import Tensor as Tensor
from oarlock._trace.modes import is_tensor as is_tensor
from oarlock.nn.functional import adaptive_avg_pool1d as adaptive_avg_pool1d
from oarlock.nn.functional import conv1d as conv1d
from oarlock.nn.functional import conv2d as conv2d
from oarlock.nn.functional import conv3d as conv3d
from oarlock.nn.functional import group_norm as group_norm
from oarlock.nn.functional import layer_norm as layer_norm

inverse = _linalg.inv

_dispatch.let_take_arrays(globals(), ["oarlock._ops"])
to_tensor = _methods.to_tensor
globals().update(_in_place.FORMS)
_methods.attach()
_in_place.attach()


def as_tensor(data: _typing.Any, dtype: _typing.Any = None) -> _typing.Any:
    """Unlike `to_tensor`, it keeps the gradient of a tensor."""
    if not isinstance(data, _Variable):
        return to_tensor(data, dtype)
    return data.to(dtype)


def from_numpy(ndarray: _dtypes.Array) -> _typing.Any:
    """A value that shares the array's memory."""
    if not isinstance(ndarray, _numpy.ndarray):
        raise TypeError(f"from_numpy: it takes a NumPy array, not {type(ndarray).__name__}")
    _dtypes.resolve(ndarray.dtype)  # Refuses a type that no tensor has.
    return _array.as_tensor(ndarray)


def tolist(x: _Variable) -> _typing.Any:
    return x.tolist()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Sets NumPy's options, since values print as its arrays. `sci_mode` only permits exponents."""
    suppress = None if sci_mode is None else not sci_mode
    _numpy.set_printoptions(precision, threshold, edgeitems, linewidth, suppress)


class _Module(_types.ModuleType):
    """Its attributes are not among the module's globals, so `import *` leaves them out."""

    def __call__(self, data: _typing.Any, dtype: _typing.Any = None) -> _typing.Any:
        return to_tensor(data, dtype)


_this = _sys.modules[__name__]
_this.__class__ = _Module
for _name in [
    "attribute",
    "creation",
    "linalg",
    "logic",
    "manipulation",
    "math",
    "ops",
    "random",
    "search",
    "stat",
]:
    _sys.modules[f"{__name__}.{_name}"] = _this
    setattr(_Module, _name, _this)
_missing.explain_missing(__name__)
