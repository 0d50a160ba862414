"""Another path to some names, as `paddle.framework` is."""

# ruff: noqa: F403

from oarlock import _missing
from oarlock._formats.objects import *
from oarlock._graph.dtypes import dtype as dtype
from oarlock._graph.dtypes import get_default_dtype as get_default_dtype
from oarlock._graph.dtypes import set_default_dtype as set_default_dtype
from oarlock._graph.grad_mode import *
from oarlock._graph.program import Block as Block
from oarlock._graph.program import Program as Program
from oarlock._runtime.flags import get_flags as get_flags
from oarlock._runtime.flags import set_flags as set_flags
from oarlock._runtime.place import CPUPlace as CPUPlace
from oarlock._runtime.place import CUDAPlace as CUDAPlace
from oarlock._runtime.scope import seed as seed
from oarlock._trace.modes import disable_static as disable_static
from oarlock._trace.modes import enable_static as enable_static
from oarlock._trace.modes import in_dynamic_mode as in_dynamic_mode
from oarlock.nn._parameter import ParamAttr as ParamAttr
from oarlock.nn._parameter import create_parameter as create_parameter

_missing.explain_missing(__name__)
