"""Programs and their parts, and the default programs that ops are built into."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oarlock import _core
from oarlock._variable import Variable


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

    def all_parameters(self) -> list[Variable]:
        return [var for var in self.vars.values() if var.is_parameter]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and (other.program, other.idx) == (self.program, self.idx)

    def __hash__(self) -> int:
        return hash((self.program, self.idx))


class Program:
    """Blocks of ops. It holds no values: those of its persistables live in a scope."""

    def __init__(self) -> None:
        self._desc = _core.Program()
        self._startup: Program | None = None  # Where its parameters get their first values.

    @staticmethod
    def _of(desc: _core.Program) -> Program:
        program = Program()
        program._desc = desc
        return program

    def clone(self, for_test: bool = False) -> Program:
        """A copy. For testing, it has the forward ops alone, and dropout is off."""
        if self._desc.current_block() != 0:
            raise RuntimeError("a program cannot be cloned inside a step block")
        copy = Program._of(self._desc.clone(bool(for_test)))
        copy._startup = self._startup
        return copy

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

    def serialize_to_string(self) -> bytes:
        """The program as a protobuf ProgramDesc."""
        return self._desc.serialize()

    @staticmethod
    def parse_from_string(binary_str: bytes) -> Program:
        return Program._of(_core.Program.parse(bytes(binary_str)))

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        return str(self._desc)

    def __str__(self) -> str:
        return str(self._desc)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program.parse_from_string, (self.serialize_to_string(),)


# The outermost pair is the one in force outside every guard.
_defaults = [(Program(), Program())]


def default_main_program() -> Program:
    return _defaults[-1][0]


def default_startup_program() -> Program:
    return _defaults[-1][1]


def is_guarded() -> bool:
    return len(_defaults) > 1


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Ops go to `main_program` inside it, and initializers to `startup_program`."""
    startup = default_startup_program() if startup_program is None else startup_program
    for program in (main_program, startup):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes programs, not {type(program).__name__}")
    _defaults.append((main_program, startup))
    try:
        yield
    finally:
        _defaults.pop()
