"""Building, running and saving programs, as in `paddle.static`."""

from oarlock._backward import append_backward, gradients
from oarlock._creation import data
from oarlock._executor import BuildStrategy, CompiledProgram, Executor, cpu_places
from oarlock._files import load, load_inference_model, save, save_inference_model
from oarlock._host import *
from oarlock._parameter import create_global_var, create_parameter
from oarlock._program import Program, default_main_program, default_startup_program, program_guard
from oarlock._scope import Scope, global_scope, scope_guard
from oarlock._variable import Variable
from oarlock.static import nn

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "Program",
    "Scope",
    "Variable",
    "append_backward",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "nn",
    "program_guard",
    "save",
    "save_inference_model",
    "scope_guard",
]
