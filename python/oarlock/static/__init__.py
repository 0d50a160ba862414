"""Building, running and saving programs, as in `paddle.static`."""

from oarlock._average import ExponentialMovingAverage
from oarlock._backward import append_backward, gradients
from oarlock._creation import data
from oarlock._executor import Executor
from oarlock._files import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from oarlock._host import Print, py_func
from oarlock._indexing import setitem
from oarlock._input_spec import InputSpec
from oarlock._mirroring import force_mirroring
from oarlock._missing import explain_missing
from oarlock._parameter import create_global_var, create_parameter
from oarlock._place import cpu_places, cuda_places
from oarlock._program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from oarlock._scope import Scope, global_scope, scope_guard
from oarlock._serialization import (
    deserialize_persistables,
    deserialize_program,
    load_from_file,
    normalize_program,
    save_to_file,
    serialize_persistables,
    serialize_program,
)
from oarlock._strategy import BuildStrategy, CompiledProgram
from oarlock._variable import Variable
from oarlock.metric._in_program import accuracy, auc
from oarlock.static import nn

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "accuracy",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "force_mirroring",
    "global_scope",
    "gradients",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
    "setitem",
]

explain_missing(__name__)
