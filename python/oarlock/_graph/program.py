"""Programs and their parts, and the default programs that ops are built into."""

from __future__ import annotations

import operator
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from numpy.typing import ArrayLike, DTypeLike

from oarlock import _core
from oarlock._formats.pdparams import by_variable_name
from oarlock._graph import dtypes, unique_name
from oarlock._graph.dtypes import Array, name_of
from oarlock._graph.errors import add_source_line, fail
from oarlock._graph.mode import Journal, choose_programs, mode
from oarlock._graph.variable import Variable
from oarlock._missing import explains_missing
from oarlock._runtime.loaded_weights import LoadedWeights, Users, matching_names
from oarlock._runtime.scope import Scope, global_scope, is_random_state, seed, to_array

if TYPE_CHECKING:
    from oarlock._trace.trace import Trace
    from oarlock.optimizer._schedule import Schedule
    from oarlock.regularizer import WeightDecayRegularizer


class ParamSettings(NamedTuple):
    """The settings of a parameter's ParamAttr that optimizers and moving averages read."""

    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    need_clip: bool = True
    do_model_average: bool = True


class Operator:
    """One op of a block."""

    def __init__(self, block: Block, op: _core.Op) -> None:
        self.block = block
        self.type = op.type
        self.id = op.id
        self.role = op.role
        self.source = op.source
        self.input_arg_names = [var.name for var in op.inputs]
        self.output_arg_names = [var.name for var in op.outputs]
        self._op = op

    def all_attrs(self) -> dict[str, Any]:
        body = {"sub_block": self.block.program.block(self._op.body)} if self._op.body >= 0 else {}
        return self._op.attrs | body

    @property
    def attr_names(self) -> list[str]:
        return list(self.all_attrs())

    def has_attr(self, name: str) -> bool:
        return name in self.all_attrs()

    def attr(self, name: str) -> Any:
        if not self.has_attr(name):
            raise ValueError(f"{self.type} has no attribute {name!r}; it has {self.attr_names}")
        return self.all_attrs()[name]

    def __repr__(self) -> str:
        return str(self._op)


@explains_missing
class Block:
    """A list of ops, with the variables that they make. Block 0 is the program's outermost."""

    def __init__(self, program: Program, idx: int) -> None:
        self.program = program
        self.idx = idx
        self._block = program._desc.blocks()[idx]
        self.parent_idx = self._block.parent
        self.forward_block_idx = self._block.forward

    @property
    def ops(self) -> list[Operator]:
        return [Operator(self, op) for op in self._block.ops]

    @property
    def vars(self) -> dict[str, Variable]:
        return {var.name: var for var in self.program.list_vars() if var._var.block == self.idx}

    def has_var(self, name: str) -> bool:
        var = self.program._desc.find_var(name)
        return var is not None and var.block == self.idx

    def var(self, name: str) -> Variable:
        var = self.program._desc.find_var(name)
        if var is None or var.block != self.idx:
            raise ValueError(f"block {self.idx} has no variable named {name!r}")
        return Variable(self.program, var)

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] = (),
        dtype: DTypeLike | None = None,
    ) -> Variable:
        """A variable without a value, for an op such as `py_func` to write."""
        with add_source_line("create_var: "):
            sizes = [-1 if size is None else operator.index(size) for size in shape]
        name = name or unique_name.generate("_generated_var")
        var = self.program._desc.create_var(self.idx, name, sizes, dtypes.resolve(dtype))
        return Variable(self.program, var)

    def all_parameters(self) -> list[Variable]:
        return [var for var in self.vars.values() if var.is_parameter]

    def iter_parameters(self) -> Iterator[Variable]:
        return iter(self.all_parameters())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and (other.program, other.idx) == (self.program, self.idx)

    def __hash__(self) -> int:
        return hash((self.program, self.idx))


@explains_missing
class Program:
    """Blocks of ops. It holds no values: those of its persistables live in a scope."""

    def __init__(self) -> None:
        self._desc = _core.Program()
        self._startup: Program | None = None  # The program that initializes its parameters.
        self._param_settings: dict[str, ParamSettings] = {}  # By parameter.
        self._schedules: dict[str, Schedule] = {}  # By the persistable that holds the rate.
        self._random_seed = 0
        self._loaded_names: frozenset[str] = frozenset()  # No new parameter may take one of them.
        self._loaded_weights: dict[str, Users] = {}
        # For each scope, this program's version when its names were last checked against it.
        self._scopes: WeakKeyDictionary[LoadedWeights, int] = WeakKeyDictionary()
        # Whether it was read from bytes, which do not record the program that they came from.
        self._is_parsed = False
        # The (optimizer, loss, parameter, block) of each update that `minimize` has appended.
        self._steps: set[tuple[str, str, str, int]] = set()
        self._trace: Trace | None = None  # Set while a trace builds this program.
        # The Variables that Python still holds, by id, where those may be given values later.
        self._live: WeakValueDictionary[int, Variable] | None = None
        # The persistables of other programs that it uses, by name. This keeps their values alive.
        self._borrowed: dict[str, Variable] = {}
        self._owned_names: set[str] | None = None  # See _runtime/owned.py.

    @staticmethod
    def _from_parsed(desc: _core.Program) -> Program:
        program = Program()
        program._desc, program._is_parsed = desc, True
        return program

    def _copy_with_desc(self, desc: _core.Program) -> Program:
        """Wraps a clone or a part of this program, with a copy of the Python-side state."""
        copy = Program()
        copy._desc, copy._is_parsed = desc, self._is_parsed
        copy._startup, copy._random_seed = self._startup, self._random_seed
        copy._param_settings, copy._loaded_names = dict(self._param_settings), self._loaded_names
        copy._borrowed = dict(self._borrowed)
        for name in self._loaded_weights:
            copy._share_loaded(self, name)
        return copy

    def clone(self, for_test: bool = False) -> Program:
        """A copy. For testing, it has the forward ops alone, and dropout is off."""
        if self._desc.current_block() != 0:
            raise RuntimeError("a program cannot be cloned inside a step block")
        self._note_static_use()
        copy = self._copy_with_desc(self._desc.clone(bool(for_test)))
        if not for_test:
            copy._schedules, copy._steps = dict(self._schedules), set(self._steps)
        return copy

    def _note_static_use(self) -> None:
        """Is called for what only a static script does with a program; see mode.py."""
        if self in outermost_programs:
            choose_programs()

    def _share_loaded(self, other: Program, name: str) -> None:
        """If `name` is a loaded weight of `other`, makes its renames apply here too."""
        if name in other._loaded_weights and self._desc.find_var(name) is not None:
            self._loaded_weights[name] = other._loaded_weights[name]
            self._loaded_weights[name].add(self)

    def _rename(self, name: str, new: str) -> None:
        self._desc.rename(self.global_block().var(name)._var, new)
        self._loaded_weights[new] = self._loaded_weights.pop(name)

    def _corresponding_var(self, function: str, x: Variable) -> _core.Var:
        """Returns this program's variable for `x`: `x` itself, or its copy in a clone.

        Persistables of one name share a value, so they correspond in any two programs.
        """
        if x._program is self:
            return x._var
        var = self._desc.find_var(x.name)
        if var is None or not (
            var.origin == x._var.origin
            or (var.persistable and x.persistable)
            or (
                self._is_parsed
                and not x._program._is_parsed
                and _was_saved_as(x, Variable(self, var))
            )
        ):
            fail(
                ValueError,
                f"{function}: {x!r} belongs to another program, and this one has no copy of it",
            )
        return var

    def _match_names(self, stored: Iterable[str]) -> dict[str, str]:
        """Maps names in a saved state to this program's, where a loaded weight was renamed."""
        return matching_names(stored, (var.name for var in self._desc.vars() if var.persistable))

    def _with_matched_names(self, values: Mapping[str, Any]) -> dict[str, Any]:
        renamed = self._match_names(values)
        return {renamed.get(name, name): value for name, value in values.items()}

    def _settings_of(self, parameter: str) -> ParamSettings:
        """Also looks in the startup program, since another main program may have made it."""
        for program in (self, self._startup or default_startup_program()):
            if parameter in program._param_settings:
                return program._param_settings[parameter]
        return ParamSettings()

    @property
    def random_seed(self) -> int:
        """Random numbers belong to the scope, so setting this to other than 0 calls `seed`."""
        return self._random_seed

    @random_seed.setter
    def random_seed(self, value: int) -> None:
        if value != 0:
            seed(value)
        self._random_seed = value

    @property
    def num_blocks(self) -> int:
        return len(self._desc.blocks())

    @property
    def blocks(self) -> list[Block]:
        return [Block(self, index) for index in range(self.num_blocks)]

    def block(self, index: int) -> Block:
        return Block(self, range(self.num_blocks)[index])

    def global_block(self) -> Block:
        return Block(self, 0)

    def current_block(self) -> Block:
        return Block(self, self._desc.current_block())

    def list_vars(self) -> list[Variable]:
        return [Variable(self, var) for var in self._desc.vars()]

    def all_parameters(self) -> list[Variable]:
        return self.global_block().all_parameters()

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Array]:
        """Copies of the persistables: "all", the parameters ("param") or the others ("opt")."""
        if mode not in ("all", "param", "opt"):
            raise ValueError(f"state_dict: mode must be 'all', 'param' or 'opt', not {mode!r}")
        scope = scope or global_scope()
        if mode != "param":
            self._write_schedules(scope)
        return scope._read(
            var.name
            for var in self.list_vars()
            if var.persistable
            and mode in ("all", "param" if var.is_parameter else "opt")
            and (scope._values.has(var.name) or not is_random_state(var.name))
        )

    def set_state_dict(
        self, state_dict: Mapping[str, ArrayLike], scope: Scope | None = None
    ) -> None:
        """Sets the persistables that are named, or none if one does not fit. Others are skipped."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"the state must be a dict of arrays, not {type(state_dict).__name__}")
        scope, arrays = scope or global_scope(), {}
        scope._loaded.resolve_collisions(self)
        state_dict = self._with_matched_names(by_variable_name(dict(state_dict)))
        for name, value in state_dict.items():
            var = self._desc.find_var(name)
            if var is None or not var.persistable:
                continue
            array = arrays[name] = to_array(name, value, var.dtype)
            if (name_of(array.dtype), list(array.shape)) != (var.dtype, var.shape):
                raise (ValueError if name_of(array.dtype) == var.dtype else TypeError)(
                    f"cannot set the state: {name!r} is {var.dtype}{var.shape} in the program "
                    f"but {name_of(array.dtype)}{list(array.shape)} in the state"
                )
        if unused := [name for name in state_dict if name not in arrays]:
            warnings.warn(f"the program has no persistables named {unused}", stacklevel=2)
        scope._write(arrays)
        for schedule in self._schedules.values():
            schedule.read(scope, arrays)

    def _write_schedules(self, scope: Scope) -> None:
        for schedule in self._schedules.values():
            schedule.write(scope, whole=True)

    def serialize_to_string(self) -> bytes:
        """The program as a protobuf ProgramDesc."""
        return self._desc.serialize()

    @staticmethod
    def parse_from_string(binary_str: bytes) -> Program:
        return Program._from_parsed(_core.Program.parse(bytes(binary_str)))

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        return str(self._desc)

    def __str__(self) -> str:
        return str(self._desc)

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return Program.parse_from_string, (self.serialize_to_string(),)


def _was_saved_as(built: Variable, parsed: Variable) -> bool:
    """Whether `parsed`, of a program that was read from bytes, is the saved form of `built`.

    It is if they have one type, and either `parsed` is an input or the same op, from the same
    source line, writes both.
    """

    def writers(x: Variable) -> set[tuple[int, str, bytes]]:
        ops = x.block._block.ops
        return {(op.id, op.type, op.place) for op in ops if x._var in op.outputs}

    same_type = (built.dtype, built.shape) == (parsed.dtype, parsed.shape)
    return same_type and (parsed.is_data or not writers(built).isdisjoint(writers(parsed)))


# The main and the startup program that apply outside every guard.
outermost_programs = (Program(), Program())
outermost_programs[0]._live = WeakValueDictionary()
mode.journal = Journal(outermost_programs[0]._desc, outermost_programs[1]._desc)
_shared_stack = [outermost_programs]


class _Defaults(threading.local):
    """The stack of (main, startup) programs. Threads share it, except while they trace."""

    stack = _shared_stack


_defaults = _Defaults()


def default_main_program() -> Program:
    return _defaults.stack[-1][0]


def default_startup_program() -> Program:
    return _defaults.stack[-1][1]


def is_guarded() -> bool:
    """Whether the caller is inside a `program_guard` or a trace."""
    return len(_defaults.stack) > 1


def current_trace() -> Trace | None:
    return _defaults.stack[-1][0]._trace


@contextmanager
def thread_guard(main: Program, startup: Program) -> Iterator[None]:
    """A `program_guard` that other threads do not see."""
    outer, _defaults.stack = _defaults.stack, [outermost_programs, (main, startup)]
    try:
        yield
    finally:
        _defaults.stack = outer


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Ops go to `main_program` inside it, and initializers to `startup_program`."""
    startup = default_startup_program() if startup_program is None else startup_program
    for program in (main_program, startup):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes programs, not {type(program).__name__}")
    _defaults.stack.append((main_program, startup))
    try:
        yield
    finally:
        _defaults.stack.pop()


@contextmanager
def update_guard(main: Program, startup: Program | None = None) -> Iterator[None]:
    """A `program_guard` that marks its ops as parameter updates, which test clones leave out."""
    if startup is None and main is not default_main_program():
        startup = main._startup
    role = _core.swap_role(main._desc, "update")
    try:
        with program_guard(main, startup):
            yield
    finally:
        _core.swap_role(main._desc, role)


@contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Has no effect. In Paddle it labels ops for debugging; here each op has its source line."""
    yield
