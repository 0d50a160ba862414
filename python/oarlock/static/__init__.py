"""Building, running and saving programs, as in `paddle.static`."""

from oarlock._flow.host import Print, py_func
from oarlock._formats.files import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from oarlock._formats.serialization import (
    deserialize_persistables,
    deserialize_program,
    load_from_file,
    normalize_program,
    save_to_file,
    serialize_persistables,
    serialize_program,
)
from oarlock._graph.backward import append_backward, gradients
from oarlock._graph.input_spec import InputSpec
from oarlock._graph.mirroring import force_mirroring
from oarlock._graph.parameter import create_global_var
from oarlock._graph.program import (
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from oarlock._graph.variable import Variable
from oarlock._missing import explain_missing
from oarlock._ops.creation import data
from oarlock._ops.indexing import setitem
from oarlock._runtime.executor import Executor
from oarlock._runtime.place import cpu_places, cuda_places
from oarlock._runtime.scope import Scope, global_scope, scope_guard
from oarlock._runtime.strategy import BuildStrategy, CompiledProgram
from oarlock.metric._in_program import accuracy, auc
from oarlock.nn._parameter import create_parameter
from oarlock.optimizer._average import ExponentialMovingAverage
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
