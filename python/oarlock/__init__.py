"""Oarlock: static-graph deep learning. `import oarlock as paddle` runs a Paddle script."""

import math as _math

from oarlock import _missing
from oarlock import autograd as autograd
from oarlock import callbacks as callbacks
from oarlock import device as device
from oarlock import distributed as distributed
from oarlock import distribution as distribution
from oarlock import fft as fft
from oarlock import framework as framework
from oarlock import func as func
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
from oarlock import signal as signal
from oarlock import static as static
from oarlock import tensor as tensor
from oarlock import text as text
from oarlock import utils as utils
from oarlock import version as version
from oarlock import vision as vision
from oarlock._formats.objects import *
from oarlock._graph.dtypes import dtype as dtype
from oarlock._graph.dtypes import finfo as finfo
from oarlock._graph.dtypes import get_default_dtype as get_default_dtype
from oarlock._graph.dtypes import iinfo as iinfo
from oarlock._graph.dtypes import set_default_dtype as set_default_dtype
from oarlock._graph.grad_mode import *
from oarlock._model import *
from oarlock._runtime.flags import get_flags as get_flags
from oarlock._runtime.flags import set_flags as set_flags
from oarlock._runtime.place import CPUPlace as CPUPlace
from oarlock._runtime.scope import seed as seed
from oarlock._trace.modes import *
from oarlock.autograd import grad as grad
from oarlock.device import CUDAPlace as CUDAPlace
from oarlock.device import get_cudnn_version as get_cudnn_version
from oarlock.device import get_device as get_device
from oarlock.device import is_compiled_with_cinn as is_compiled_with_cinn
from oarlock.device import is_compiled_with_cuda as is_compiled_with_cuda
from oarlock.device import is_compiled_with_custom_device as is_compiled_with_custom_device
from oarlock.device import is_compiled_with_distribute as is_compiled_with_distribute
from oarlock.device import is_compiled_with_ipu as is_compiled_with_ipu
from oarlock.device import is_compiled_with_rocm as is_compiled_with_rocm
from oarlock.device import is_compiled_with_xpu as is_compiled_with_xpu
from oarlock.device import set_device as set_device
from oarlock.nn._parameter import ParamAttr as ParamAttr
from oarlock.nn._parameter import create_parameter as create_parameter
from oarlock.tensor import *

__version__ = version.full_version

manual_seed = seed

bool = "bool"
uint8 = "uint8"
int8 = "int8"
int16 = "int16"
int32 = int = "int32"
int64 = long = "int64"
float16 = half = "float16"
bfloat16 = "bfloat16"
float32 = float = "float32"
float64 = double = "float64"

e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None

_missing.explain_missing(__name__)
