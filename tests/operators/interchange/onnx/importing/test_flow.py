"""Functions, If, Loop, Scan and the recurrent ops, at sizes that the node tests do not reach."""

import numpy as np
import pytest

from oarlock import static
from operators.interchange.onnx.importing.graphs import check, op_types, parse, run, write
from support import noise

FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def test_functions_take_attributes_defaults_and_absent_inputs(tmp_path):
    text = f"""g (float[N] x) => (float[N] y, float[N] z) {{
        y = local.Twice<slope = 0.5>(x)
        z = local.Leak(x, top)
    }}
    {FUNCTION} Leak <alpha: float = 0.25> (x, high) => (y) {{
        t = LeakyRelu<alpha: float = @alpha>(x)
        y = Clip(t, "", high)
    }}
    {FUNCTION} Twice <slope> (x) => (y) {{
        t = local.Leak<alpha: float = @slope>(x)
        y = local.Leak(t)
    }}"""
    check(write(tmp_path, parse(text, top=np.float32(0.1))), {"x": noise(9)})


def test_a_function_that_calls_itself_is_refused(tmp_path):
    text = f"""g (float x) => (float y) {{ y = local.F(x) }}
    {FUNCTION} F (x) => (y) {{ y = local.F(x) }}"""
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        static.load_inference_model(write(tmp_path, parse(text)))


def test_branches_see_outer_values_and_may_differ_in_size(tmp_path):
    text = """g (bool c, float[N, 3] x) => (float[M, 3] y) {
        y = If(c) <then_branch = t () => (float[M, 3] r) { r = MatMul(x, w) },
                   else_branch = e () => (float[M, 3] r) { r = Concat<axis = 0>(x, w) }>
    }"""
    feeds = [{"c": np.array(c), "x": noise(2, 3)} for c in (True, False)]
    assert "cond" in op_types(check(write(tmp_path, parse(text, w=noise(3, 3))), *feeds))


@pytest.mark.parametrize("width", ["1", "W"])
def test_a_squeeze_that_depends_on_a_size(tmp_path, width):
    text = """g (float[N, WIDTH] x) => (float[N] y) {
        shape = Shape(x)
        width = Gather(shape, one)
        c = Equal(width, one)
        y = If(c) <then_branch = t () => (float[N] r) { r = Squeeze(x, one) },
                   else_branch = e () => (float[N, 1] r) { r = Identity(x) }>
    }"""
    model = parse(text.replace("WIDTH", width), one=[1])
    program = check(write(tmp_path, model), {"x": noise(4, 1)})
    assert "cond" not in op_types(program)
    with pytest.raises(ValueError, match=r"must be float32\[-1, 1\]|does not have size 1"):
        run(["y"], program, x=noise(4, 2))


def test_a_loop_grows_a_state_and_collects_outputs(tmp_path):
    text = """g (int64 most, bool go, float[N, 3] x) => (float[M, 3] all, float[T, N, 3] rows) {
        h, all, rows = Loop(most, go, x, x) <body = b (int64 i, bool c, float[N, 3] h0,
                float[M, 3] all0) => (bool more, float[N, 3] h1, float[K, 3] all1, float[N, 3] r) {
            p = MatMul(h0, w)
            h1 = Tanh(p)
            all1 = Concat<axis = 0>(all0, h1)
            number = Cast<to = 1>(i)
            r = Mul(h1, number)
            more = Less(i, three)
        }>
    }"""
    path = write(tmp_path, parse(text, w=noise(3, 3), three=3))
    feeds = [{"most": np.array(n), "go": np.array(True), "x": noise(n, 3)} for n in (1, 2, 9)]
    assert [p.name for p in check(path, *feeds).all_parameters()] == ["w"]


def test_a_scan_takes_axes_and_directions(tmp_path):
    text = """g (float[N] s, float[N, T] a, float[T, N] b) => (float[N] last, float[N, T] ys) {
        last, ys = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[N] s0, float[N] u, float[N] v) => (float[N] s1, float[N] y) {
                p = Mul(s0, u)
                s1 = Add(p, v)
                y = Neg(s1)
            }>
    }"""
    check(write(tmp_path, parse(text)), {"s": noise(2), "a": noise(2, 5), "b": noise(5, 2)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "more"),
    [
        ("LSTM", 4, ""),
        ("LSTM", 4, ", input_forget = 1"),
        ("LSTM", 4, ", clip = 0.5"),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("GRU", 3, ", clip = 0.5"),
        ("RNN", 1, ""),
    ],
)
def test_recurrent_ops_with_ragged_lengths(tmp_path, op, gates, more, direction):
    ways = 2 if direction == "bidirectional" else 1
    text = f"""g (float[T, N, 3] x, int32[N] n, float[D, N, 4] h)
            => (float[T, D, N, 4] y, float[D, N, 4] last) {{
        y, last = {op}<hidden_size = 4, direction = "{direction}"{more}>(
            x, w, r, b, n, h {", h, p" if op == "LSTM" else ""})
    }}"""
    shapes = {"w": (4 * gates, 3), "r": (4 * gates, 4), "b": (8 * gates,), "p": (12,)}
    model = parse(text, **{name: noise(ways, *shape) for name, shape in shapes.items()})
    feed = {"x": noise(5, 3, 3), "n": np.array([5, 1, 3], "int32"), "h": noise(ways, 3, 4)}
    check(write(tmp_path, model), feed)
