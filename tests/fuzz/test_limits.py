"""The limits of docs/limits.md: up to each a model runs, and past it the refusal is quick."""

import re
import struct

import pytest

from fuzz.by_hand import (
    block,
    json_op,
    json_program,
    json_region,
    json_value,
    op,
    our_file,
    paddle_record,
    program,
    var,
)
from fuzz.capped import outcome
from measuring.serving.paddle_files import message
from operators.interchange.onnx.importing.graphs import parse

PADDLE_START = b"\x0a\x02\x08\x00"
FETCH = json_op("1.fetch", [1], name="y", col=0)


def assert_refused(printed, reason):
    assert printed.startswith("ValueError: cannot load") and re.search(reason, printed), printed


def in_onnx(text, **weights):
    return {"m.onnx": parse(text, **weights).SerializeToString()}


@pytest.mark.parametrize(
    ("name", "start", "size", "reason"),
    [
        ("m.onnx", b"\x08\x0a", 2**31, "above 2 GiB; export it with external data"),
        ("m.pdmodel", PADDLE_START, 2**28 + 1, "above 256 MiB"),
        ("m.json", b'{"base_code":', 2**28 + 1, "above 256 MiB"),
        ("m.oarmodel", struct.pack("<Q", 10**8 + 1) + b"{", 2**30, "above the limit of 100 MB"),
    ],
    ids=["onnx", "pdmodel", "json", "ours"],
)
def test_the_size_of_a_file(tmp_path, name, start, size, reason):
    assert_refused(outcome(tmp_path, {name: start}, size), reason)


def our_input(shape):
    return {"m.oarmodel": our_file(program(block(var("x", shape, data=True))), ["x"], ["x"])}


def our_weight(shape):
    desc = program(block(var("w", [1], persistable=True)))
    return {"m.oarmodel": our_file(desc, [], ["w"], w=("F32", shape, bytes(4)))}


def our_constant(shape):
    constant = op("constant", [], ["y"], value=("float32", shape, bytes(4)))
    return {"m.oarmodel": our_file(program(block(var("y", shape), constant)), [], ["y"])}


def paddle_weight(shape):
    weight = {"#": "p", "A": [0, 0, 0, "w"], "O": json_value(1, shape)}
    return {
        "m.json": json_program([weight, FETCH]),
        "m.pdiparams": paddle_record("float32", shape, bytes(4)),
    }


def onnx_input(shape):
    return in_onnx(f"g (float{shape} x) => (float y) {{ y = Relu(x) }}")


def onnx_weight(shape):
    model = parse("g () => (float y) { y = Relu(w) }")
    model.graph.initializer.add(name="w", dims=shape, data_type=1, raw_data=bytes(4))
    return {"m.onnx": model.SerializeToString()}


def onnx_result(shape):
    return in_onnx("g (float x) => (float y) { y = Expand(x, sizes) }", sizes=shape)


TENSORS = [our_input, our_weight, our_constant, paddle_weight, onnx_input, onnx_weight, onnx_result]


@pytest.mark.parametrize("files", TENSORS)
def test_rank(tmp_path, files):
    assert_refused(outcome(tmp_path, files([1] * 17)), "rank 17, which is above the limit of 16")


@pytest.mark.parametrize("files", [our_input, paddle_weight, onnx_result])
def test_the_highest_rank_runs(tmp_path, files):
    assert outcome(tmp_path, files([1] * 16)).startswith("[" * 16)


@pytest.mark.parametrize("files", TENSORS)
def test_the_size_of_a_tensor(tmp_path, files):
    assert_refused(outcome(tmp_path, files([2**22, 2**22 + 1])), r"the limit is 2\^44")


@pytest.mark.parametrize("files", [our_weight, our_constant, paddle_weight, onnx_weight])
def test_a_tensor_larger_than_its_file_is_never_allocated(tmp_path, files):
    assert_refused(outcome(tmp_path, files([2**30])), "not match|not fill|ends before|but has 4")


def test_a_result_that_memory_cannot_hold(tmp_path):
    assert outcome(tmp_path, onnx_result([2**40])).startswith("MemoryError: out of memory")


def our_loops(depth):
    """Loops of one step, whose second state is needed only by the first."""

    def level(i):
        states, results = [f"a{i}", f"b{i}"], [f"p{i}", f"q{i}"]
        declared = [var(name, data=name == "b0") for name in states + results]
        work = (
            [op("recurrent", ["one", f"b{i}", f"b{i}"], results, bodies=[i + 1], states=2)]
            if i < depth
            else [op("add", states, results[:1]), op("assign", states[1:], results[1:])]
        )
        if i > 0:
            return block(*declared, *work, parent=i - 1, params=states, results=[f"p{i}", f"b{i}"])
        one = op("constant", [], ["one"], value=("int64", [], struct.pack("<q", 1)))
        return block(*declared, var("one", dtype="int64"), one, *work)

    return {"m.oarmodel": our_file(program(*map(level, range(depth + 1))), ["b0"], ["p0"])}


def our_branches(depth):
    def level(i):
        work = op("cond", ["c"], [f"y{i}"], [i + 1]) if i < depth else op("sign", ["x"], [f"y{i}"])
        if i > 0:
            return block(var(f"y{i}"), work, parent=i - 1, results=[f"y{i}"])
        return block(var("c", dtype="bool", data=True), var("x", data=True), var("y0"), work)

    return {"m.oarmodel": our_file(program(*map(level, range(depth + 1))), ["c", "x"], ["y0"])}


def json_branches(depth):
    ops, last = [], 2
    for number in range(3, 3 + depth):
        regions = [[*ops, json_op("2.yield", [last])], [json_op("2.yield", [2])]]
        choice = json_op("1.if", [1], [json_value(number)])
        ops, last = [choice | {"regions": list(map(json_region, regions))}], number
    feeds = [
        json_op("1.data", [], [json_value(1, dtype="bool")], name="c"),
        json_op("1.data", [], [json_value(2)], name="x"),
    ]
    return {"m.json": json_program([*feeds, *ops, json_op("1.fetch", [last], name="y", col=0)])}


def desc_branches(depth):
    return {"m.pdmodel": message(*((1, block(op("while", [], [], [i + 1]))) for i in range(depth)))}


def onnx_branches(depth):
    graph = message((12, message((1, "x"))))
    for i in range(depth):
        sides = [("then_branch", graph), ("else_branch", message((12, message((1, "x")))))]
        branches = [(5, message((1, name), (6, inner), (20, 5))) for name, inner in sides]
        node = message((1, "c"), (2, f"y{i}"), (4, "If"), *branches)
        graph = message((1, node), (12, message((1, f"y{i}"))))
    # A message that comes twice is merged.
    return {"m.onnx": in_onnx("g (bool c, float x) => () {}")["m.onnx"] + message((7, graph))}


@pytest.mark.parametrize(
    ("files", "depth", "result"),
    [
        (our_loops, 64, "2.0"),
        (our_branches, 64, "1.0"),
        (json_branches, 10, "1.0"),
        (onnx_branches, 30, "1.0"),
    ],
)
def test_the_deepest_nesting_runs(tmp_path, files, depth, result):
    assert outcome(tmp_path, files(depth)) == result


@pytest.mark.parametrize(
    ("files", "depth", "reason"),
    [
        (our_loops, 65, "blocks nest deeper than 64"),
        (our_branches, 5000, "blocks nest deeper than 64"),
        (json_branches, 11, "blocks nest deeper than 10"),
        (desc_branches, 5000, "blocks nest deeper than 10"),
        (onnx_branches, 1000, "graphs nest more than 30 deep"),
    ],
)
def test_nesting(tmp_path, files, depth, reason):
    assert_refused(outcome(tmp_path, files(depth)), reason)


def test_the_nesting_of_json(tmp_path):
    text = b'{"base_code":' + b"[" * 10**7
    assert_refused(outcome(tmp_path, {"m.json": text}), "nests deeper than 256")
    header = struct.pack("<Q", len(text)) + text
    assert_refused(outcome(tmp_path, {"m.oarmodel": header}), "not a safetensors file")


def test_functions_that_double_with_each_level(tmp_path):
    functions = "".join(
        f'<domain: "local", opset_import: ["": 18]> F{i} (a) => (c) {{ {body} }}'
        for i, body in enumerate(
            ["c = Identity(a)", *(f"b = local.F{i}(a) c = local.F{i}(b)" for i in range(40))]
        )
    )
    files = in_onnx("g (float x) => (float y) { y = local.F40(x) }" + functions)
    assert_refused(outcome(tmp_path, files), "unfolds to more than 1000000 nodes")


def test_loops_that_double_with_each_level(tmp_path):
    """A loop with a scan output is translated twice."""
    nodes = "y = Neg(x)"
    for _ in range(25):
        body = f"(int64 i, bool c) => (bool c, float z) {{ {nodes} z = ReduceSum<keepdims=0>(y) }}"
        nodes = f'y = Loop(n, "") <body = b {body}>'
    files = in_onnx(f"g (float x, int64 n) => (float y) {{ {nodes} }}")
    assert_refused(outcome(tmp_path, files), "more than 10000 branches and loops")


def test_lists_that_double(tmp_path):
    lists = [json_op("0.combine", [i, i], [json_value(i + 1)]) for i in range(1, 40)]
    ops = [json_op("1.data", [], [json_value(1)], name="x"), *lists, FETCH]
    assert_refused(outcome(tmp_path, {"m.json": json_program(ops)}), "more than 65536 tensors")


def test_the_size_of_a_window(tmp_path):
    pool = f"y = MaxPool<kernel_shape = {[2**13] * 2}, pads = {[2**13 - 1] * 4}>(x)"
    files = in_onnx(f"g (float[N, 1, 1, 1] x) => (float y) {{ {pool} }}")
    assert_refused(outcome(tmp_path, files), "above the limit of 16777216")


def test_the_parts_of_a_split(tmp_path):
    desc = program(block(var("x", [0], data=True), op("split", ["x"], [], count=2**16 + 1)))
    assert_refused(outcome(tmp_path, {"m.oarmodel": our_file(desc)}), "only 1 to 65536")


def test_many_tensors_take_time_in_proportion(tmp_path):
    tensors = {f"t{i}": ("U8", [0], b"") for i in range(100_000)}
    file = our_file(program(block(var("x", data=True))), ["x"], ["x"], **tensors)
    assert outcome(tmp_path, {"m.oarmodel": file}) == "1.0"


@pytest.mark.parametrize(
    "node",
    [
        f"ConvTranspose<strides = [{2**21}, 1]>",
        f"ConvTranspose<strides = [{2**11}, {2**11}]>",
        f"Conv<pads = [0, {2**23}, 0, 0]>",
    ],
)
def test_the_plan_of_a_convolution_stays_small(tmp_path, node):
    body = f"z = {node}(x, w) y = ReduceSum<keepdims = 0>(z)"
    files = in_onnx(f"g (float[1, 1, 2, 2] x, float[1, 1, 1, 1] w) => (float y) {{ {body} }}")
    assert outcome(tmp_path, files).strip() == "4.0"
