"""Drawing one ONNX node at random, with its attributes and inputs.

An entry in one of the `draws_*.py` files fills in a `Draw` of the ops that it names:

    @draws("LeakyRelu")
    def leaky_relu(d):
        d.input(d.values(d.shape(), d.dtype()))
        d.maybe(alpha=[0.0, -1.5, 0.3])

An op of another domain is named as in "com.microsoft.Gelu". ONNX has no schema or reference for it,
so its entry chooses the types itself, and only ONNX Runtime or the entry's formula can judge.
"""

import functools
import importlib
import zlib
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ENTRIES = {}
# ONNX Runtime runs no older model. test_old_opsets.py has the rest.
OLDEST_OPSET = 7
# The opset of a model whose drawn op is not one of ONNX's own.
HOST_OPSET = 21
INT64 = np.iinfo("int64")
TYPES = {"float": "float32", "double": "float64"} | {
    name: name for name in ("int32", "int64", "uint8", "bool")
}


def draws(ops):
    def register(entry):
        assert not ENTRIES.keys() & ops.split()
        ENTRIES.update(dict.fromkeys(ops.split(), entry))
        return entry

    return register


def load_entries():
    """Fills in ENTRIES."""
    for path in Path(__file__).parent.glob("draws_*.py"):
        importlib.import_module(f"{__package__}.{path.stem}")


@functools.cache
def versions():
    """For each op, the opsets that changed it."""
    found = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and not schema.deprecated:
            found.setdefault(schema.name, set()).add(max(schema.since_version, OLDEST_OPSET))
    found["Scan"].remove(8)  # It was another op, which we refuse.
    return {op: sorted(opsets) for op, opsets in found.items()}


def edges(dtype):
    if dtype.kind == "f":
        top = np.finfo(dtype).max
        sizes = [
            0,
            1e-40,
            1e-20,
            1e-4,
            0.5,
            1,
            1.5,
            2,
            2.5,
            3,
            20,
            89,
            1e4,
            2**24,
            1e20,
            top,
            np.inf,
        ]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    numbers = [0, 1, 2, 3, 7, 200, 46341, 2**24 + 1, 2**31 + 1, 2**53 + 1, info.max - 1, info.max]
    numbers += [-number for number in numbers] + [info.min]
    return np.array([number for number in numbers if info.min <= number <= info.max], dtype)


def port(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class Draw:
    """One node. The arguments decide everything about it, and by default the opset is drawn too."""

    def __init__(self, op, seed, number, opset=None):
        self.op, self.seed, self.number = op, seed, number
        self.rng = np.random.default_rng([seed, zlib.crc32(op.encode()), number])
        self.domain, _, self.type = op.rpartition(".")
        self.opset = opset or self.pick(*versions().get(op, [HOST_OPSET]))
        self.schema = onnx.defs.get_schema(op, self.opset) if op in versions() else None
        self.attributes, self.arrays, self.names = {}, {}, []
        self.declared = {}  # The shape that the file gives each input that is fed.
        self.output_count = 1
        self.output_ports = {}  # Outputs have no declared type, except for these.
        self.before, self.after = [], []  # Nodes around the one that is drawn.
        self.tolerance = None  # Relative and absolute. The default suits a few roundings.
        self.is_invalid = False
        self.departure = self.formula = self.property = None
        self.has_reference, self.is_exported = self.schema is not None, True
        self._constant_share = self.pick(0, 0.5, 1)
        self._unknown_share = self.pick(0, 0, 0.5, 1)
        ENTRIES[op](self)

    # Choices

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.rng.random() < share)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def size(self, empty=True):
        return 0 if empty and self.chance(0.06) else self.pick(1, 1, 2, 2, 3, 4, 5, 7)

    def shape(self, least=0, most=4, empty=True):
        shape = [self.size(empty) for _ in range(self.int(least, most))]
        if shape and self.chance(0.1):  # Long enough for whole vectors.
            shape[self.int(0, len(shape) - 1)] = self.int(16, 40)
        return shape

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.pick(0, self.int(0, len(shape))) :]
        return [1 if self.chance(0.25) else size for size in kept]

    def signed(self, axis, rank):
        """The axis, counted from either end. Opsets before 11 count only from the start."""
        return axis - rank if self.opset >= 11 and self.chance() else axis

    def axis(self, rank):
        return self.signed(self.int(0, rank - 1), rank)

    def axes(self, rank, least=0):
        order = self.rng.permutation(rank)[: self.int(least, rank)]
        return [self.signed(int(axis), rank) for axis in order]

    def dtype(self, index=0):
        """A type that this input of the op may have, and that Oarlock has."""
        formal = self.schema.inputs[index]
        allowed = [dtype for name, dtype in TYPES.items() if f"tensor({name})" in formal.types]
        return "float32" if "float32" in allowed and self.chance(0.4) else self.pick(*allowed)

    def values(self, shape, dtype="float32", kinds="plain ties edges"):
        """Ordinary numbers, a few that repeat, or those with the type's edge values among them."""
        dtype, kind = np.dtype(dtype), self.pick(*kinds.split())
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < self.pick(0, 0.5, 0.5, 1))
        if kind == "ties":
            x = self.rng.integers(-2, 3, shape) * (self.pick(1, 0.5) if dtype.kind == "f" else 1)
        else:
            x = self.rng.standard_normal(shape) * (2 if dtype.kind == "f" else 20)
        x = np.asarray(abs(x) if dtype.kind == "u" else x).astype(dtype)
        if kind == "edges":
            chosen = self.rng.random(shape) < self.pick(0.1, 0.9)
            x = np.where(chosen, self.rng.choice(edges(dtype), shape), x)
        return x

    def finite(self, shape, dtype="float32"):
        """For sums of floats, in which what overflows or cancels depends on the order."""
        is_float = np.dtype(dtype).kind == "f"
        return self.values(shape, dtype, "plain ties" if is_float else "plain ties edges")

    # The node

    def has(self, name):
        return self.schema is None or name in self.schema.attributes

    def takes(self, name):
        return any(formal.name == name for formal in self.schema.inputs)

    def set(self, **attributes):
        self.attributes |= attributes

    def maybe(self, **choices):
        """Leaves each attribute out, or picks a value. It skips those that the opset lacks."""
        for name, values in choices.items():
            if self.has(name) and self.chance(0.7):
                self.attributes[name] = self.pick(*values)

    def get(self, name, default=None):
        return self.attributes.get(name, default)

    def input(self, array, *, sized=False, fed=None):
        """Adds an input, or for None leaves one out. It is fed or a constant, and unless it is
        `sized` the file may leave its sizes open."""
        self.names.append("" if array is None else f"x{len(self.names)}")
        if array is None:
            return None
        array = self.arrays[self.names[-1]] = np.asarray(array)
        if fed is None:
            fed = not self.chance(self._constant_share * (0.2 if len(self.names) == 1 else 1))
        if fed:
            self.declared[self.names[-1]] = [
                None if not sized and self.chance(self._unknown_share) else size
                for size in array.shape
            ]
        return array

    def setting(self, name, numbers, dtype="int64"):
        """Numbers that older opsets take as an attribute, and newer ones as the next input. Their
        count may decide the output's rank, so it is left open only if that rank is declared."""
        if not self.has(name):
            array = None if numbers is None else np.array(numbers, dtype)
            self.input(array, sized=not self.output_ports)
        elif numbers is not None and numbers != []:
            self.attributes[name] = numbers

    # What is expected

    def exact(self):
        self.tolerance = (0, 0)

    def maybe_declare_rank(self, rank):
        """Now and then, the file declares the rank of an output like the first input."""
        if self.chance():
            self.output_ports["y0"] = port("y0", self.arrays["x0"].dtype, [None] * rank)

    def invalid(self):
        """The specification forbids the inputs, so the answer is an error."""
        self.is_invalid = True

    def departs(self, reason):
        """ONNX Runtime does not follow the specification here, and we do."""
        self.departure = reason

    def specified(self, formula):
        """The specification as a function that returns the outputs, in place of onnx.reference."""
        self.formula = formula

    def unreferenced(self):
        """onnx.reference does not implement the specification here, so only ONNX Runtime judges."""
        self.has_reference = False

    def undecided(self):
        """The specification allows several answers, so only ONNX Runtime's own judges."""
        self.formula, self.has_reference = None, False

    def satisfies(self, check):
        """For random outputs: `check` asserts something of them, and nothing is compared."""
        self.property = check

    @property
    def feed(self):
        return {name: self.arrays[name] for name in self.declared}

    def model(self):
        names = list(self.names)
        while names and not names[-1]:
            names.pop()
        outputs = [f"y{i}" for i in range(self.output_count)]
        drawn = helper.make_node(self.type, names, outputs, domain=self.domain, **self.attributes)
        nodes = [*self.before, drawn]
        if self.after:
            outputs = list(self.after[-1].output)
        graph = helper.make_graph(
            nodes + self.after,
            "drawn",
            [port(name, self.arrays[name].dtype, shape) for name, shape in self.declared.items()],
            [self.output_ports.get(name, onnx.ValueInfoProto(name=name)) for name in outputs],
            [
                numpy_helper.from_array(array, name)
                for name, array in self.arrays.items()
                if name not in self.declared
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(self.domain, 1)] if self.domain else []
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def __str__(self):
        lines = [f"{self.op} of opset {self.opset}, seed {self.seed}, draw {self.number}"]
        lines += [f"  {name} = {value}"[:200] for name, value in self.attributes.items()]
        for name, array in self.arrays.items():
            how = f"fed as {self.declared[name]}" if name in self.declared else "constant"
            lines.append(f"  {name}: {array.dtype}{list(array.shape)}, {how}: {brief(array)}")
        return "\n".join(lines)


def brief(array):
    return " ".join(map(str, array.ravel()[:12])) + (" ..." if array.size > 12 else "")
