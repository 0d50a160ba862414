"""Linear algebra, as in `paddle.linalg`."""

from oarlock import _missing
from oarlock._ops.linalg import *
from oarlock._trace import dispatch as _dispatch

_dispatch.let_take_arrays(globals(), ["oarlock._ops"])
_missing.explain_missing(__name__)
