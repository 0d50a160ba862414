"""Oarlock: static-graph deep learning. `import oarlock as paddle` runs a Paddle script."""

from oarlock import _missing
from oarlock import callbacks as callbacks
from oarlock import device as device
from oarlock import distributed as distributed
from oarlock import incubate as incubate
from oarlock import inference as inference
from oarlock import io as io
from oarlock import jit as jit
from oarlock import linalg as linalg
from oarlock import metric as metric
from oarlock import nn as nn
from oarlock import onnx as onnx
from oarlock import optimizer as optimizer
from oarlock import profiler as profiler
from oarlock import regularizer as regularizer
from oarlock import static as static
from oarlock import text as text
from oarlock import utils as utils
from oarlock import vision as vision
from oarlock._core import version as _version
from oarlock._formats.objects import *
from oarlock._graph.dtypes import get_default_dtype as get_default_dtype
from oarlock._graph.dtypes import set_default_dtype as set_default_dtype
from oarlock._graph.grad_mode import *
from oarlock._model import *
from oarlock._ops.creation import *
from oarlock._ops.gather import *
from oarlock._ops.manipulation import *
from oarlock._ops.math import *
from oarlock._ops.matrices import *
from oarlock._ops.numerics import *
from oarlock._ops.random import *
from oarlock._ops.rearrange import *
from oarlock._ops.reductions import *
from oarlock._ops.search import *
from oarlock._ops.statistics import *
from oarlock._runtime.flags import get_flags as get_flags
from oarlock._runtime.flags import set_flags as set_flags
from oarlock._runtime.place import CPUPlace as CPUPlace
from oarlock._runtime.scope import seed as seed
from oarlock._trace import dispatch as _dispatch
from oarlock._trace import methods as _methods
from oarlock._trace.modes import *
from oarlock.device import CUDAPlace as CUDAPlace
from oarlock.device import get_device as get_device
from oarlock.device import is_compiled_with_cuda as is_compiled_with_cuda
from oarlock.device import set_device as set_device
from oarlock.linalg import cholesky as cholesky
from oarlock.linalg import norm as norm
from oarlock.nn._parameter import ParamAttr as ParamAttr
from oarlock.nn._parameter import create_parameter as create_parameter

__version__ = _version

inverse = linalg.inv

bool = "bool"
uint8 = "uint8"
int32 = "int32"
int64 = "int64"
float32 = "float32"
float64 = "float64"

_dispatch.let_take_arrays(globals(), ["oarlock._ops"])
to_tensor = _methods.to_tensor
_methods.attach()
_missing.explain_missing(__name__)
