"""Sequences and optionals. Nodes before and after the drawn one turn them from and to tensors."""

import numpy as np
import onnx
from onnx import helper

from operators.interchange.onnx.differential.drawing import draws


def add_parts(d, count, *, equal=False):
    """Inputs that can be concatenated along their first axis."""
    shape, dtype = d.shape(0, 2, empty=False), d.pick("float32", "int64", "bool")
    for _ in range(count):
        d.input(d.values([2 if equal else d.int(1, 3), *shape], dtype))
    return len(shape) + 1


def as_sequence(d, count):
    """The first inputs become one. No input can be added afterwards."""
    d.before = [helper.make_node("SequenceConstruct", d.names[:count], ["sequence"])]
    d.names[:count] = ["sequence"]


def concatenated(d, axis=0):
    d.after = [
        helper.make_node("ConcatFromSequence", ["y0"], ["joined"], axis=axis),
        helper.make_node("SequenceLength", ["y0"], ["length"]),
        helper.make_node("Cast", ["joined"], ["numbers"], to=onnx.TensorProto.DOUBLE),
        helper.make_node("Cast", ["length"], ["factor"], to=onnx.TensorProto.DOUBLE),
        helper.make_node("Div", ["numbers", "factor"], ["result"]),
    ]


@draws("SequenceConstruct")
def construct(d):
    add_parts(d, d.int(1, 4))
    concatenated(d)


@draws("SequenceEmpty")
def empty(d):
    d.maybe(dtype=[1, 7])
    d.after = [helper.make_node("SequenceLength", ["y0"], ["length"])]


@draws("SequenceLength SequenceAt SequenceInsert SequenceErase")
def by_position(d):
    count, inserts = d.int(2, 4), d.op == "SequenceInsert"
    add_parts(d, count + inserts)
    if d.op == "SequenceAt" or (d.op != "SequenceLength" and d.chance(0.8)):
        position = np.array(d.int(-count - 1, count + inserts), d.pick("int32", "int64"))
        d.input(position, fed=None if d.op == "SequenceAt" else False)
        if not -count <= position < count + inserts:
            d.invalid()
    as_sequence(d, count)
    if d.op in ("SequenceInsert", "SequenceErase"):
        concatenated(d)


@draws("ConcatFromSequence")
def concat(d):
    count = d.int(1, 3)
    d.maybe(new_axis=[0, 1])
    d.set(axis=d.axis(add_parts(d, count, equal=True) + d.get("new_axis", 0)))
    as_sequence(d, count)


@draws("SplitToSequence")
def split(d):
    shape, lengths = d.shape(2, 3, empty=False), d.ints(d.int(1, 3), 1, 3)
    d.set(axis=d.axis(len(shape)))
    shape[d.get("axis")] = sum(lengths)
    given = d.pick(None, np.array(d.int(1, 4)), np.array(lengths))
    is_list = given is not None and given.ndim == 1
    d.input(d.values(shape, d.pick("float32", "int64")), sized=not is_list)
    d.input(given, sized=True, fed=None if is_list else False)
    if given is None:
        d.maybe(keepdims=[0, 1])
    d.after = [
        helper.make_node("Constant", [], ["position"], value_int=d.pick(0, -1)),
        helper.make_node("SequenceAt", ["y0", "position"], ["part"]),
    ]


@draws("SequenceMap")
def sequence_map(d):
    count = d.int(1, 3)
    for _ in range(count + 1):
        d.input(d.finite([2, 3]))
    other = d.pick("sequence", d.names[-1])
    as_sequence(d, count)
    d.names[-1] = other
    body = "body (float[2, 3] a, float[2, 3] b) => (float[2, 3] c) { e = Abs(a) c = Sub(e, b) }"
    d.set(body=onnx.parser.parse_graph(body))
    concatenated(d)


@draws("Optional")
def optional(d):
    reader = d.pick("OptionalHasElement", "OptionalGetElement")
    if reader == "OptionalGetElement" or d.chance():
        d.input(d.values(d.shape()))
    else:
        d.set(type=helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2]))
    d.after = [helper.make_node(reader, ["y0"], ["read"])]
    held = [d.arrays[name] for name in d.names]
    d.specified(lambda: held if reader == "OptionalGetElement" else [bool(held)])


@draws("OptionalHasElement OptionalGetElement")
def optional_element(d):
    x = d.input(d.values(d.shape()))
    d.specified(lambda: [x if d.op == "OptionalGetElement" else True])
    if d.opset < 18 or d.chance():
        d.before = [helper.make_node("Optional", d.names, ["optional"])]
        d.names = ["optional"]
