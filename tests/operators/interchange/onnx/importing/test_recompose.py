"""Layers that exporters write out become our own ops, and look-alikes do not."""

import numpy as np
import pytest

import oarlock.nn.functional as F
from oarlock import static
from operators.interchange.onnx.importing.graphs import check, op_types, parse, run, write
from support import noise

NUMBERS = {
    "zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "root": 2**0.5, "inverse": 0.5**0.5,
    "slope": 0.7978845608, "cubic": 0.044715, "eps": 1e-3, "hidden": -np.inf, "low": -3e38,
}  # fmt: skip
NUMBERS = {name: np.float32(number) for name, number in NUMBERS.items()}

ERF = "u = Div(x, root) e = Erf(u) g = Add(e, one) "
TANH = "c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) u = Mul(s, slope) e = Tanh(u) "
CENTRED = "m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) "
ROOT = "v = ReduceMean<axes = [-1]>(q) s = Add(v, eps) d = Sqrt(s) "
ELEMENTWISE = [
    ("gelu", ERF + "p = Mul(x, g) y = Mul(p, half)"),
    ("gelu", ERF + "p = Mul(half, x) y = Mul(p, g)"),
    ("gelu", ERF.replace("Div(x, root)", "Mul(inverse, x)") + "p = Mul(g, half) y = Mul(p, x)"),
    ("gelu", TANH + "g = Add(one, e) p = Mul(x, half) y = Mul(p, g)"),
    (None, ERF + "y = Mul(x, g)"),
    (None, ERF + "n = Neg(x) p = Mul(n, g) y = Mul(p, half)"),
    (None, ERF.replace("root", "two") + "p = Mul(x, g) y = Mul(p, half)"),
    (None, TANH.replace("three", "two") + "g = Add(one, e) p = Mul(x, half) y = Mul(p, g)"),
    ("standardize", CENTRED + "q = Pow(c, two) " + ROOT + "y = Div(c, d)"),
    ("standardize", CENTRED + "q = Mul(c, c) " + ROOT + "i = Reciprocal(d) y = Mul(c, i)"),
    (None, CENTRED + "q = Mul(x, x) " + ROOT + "y = Div(c, d)"),
    (None, CENTRED + "q = Mul(c, c) " + ROOT + "y = Div(x, d)"),
    (None, CENTRED.replace("-1", "0") + "q = Mul(c, c) " + ROOT + "y = Div(c, d)"),
]


@pytest.mark.parametrize(("layer", "nodes"), ELEMENTWISE)
def test_gelu_and_layer_norm(tmp_path, layer, nodes):
    model = parse(f"g (float[N, 8] x) => (float[N, 8] y) {{ {nodes} }}", 13, **NUMBERS)
    found = op_types(check(write(tmp_path, model), {"x": noise(5, 8)}))
    if layer:
        assert found == [layer]
    else:
        assert not {"gelu", "standardize"} & set(found)


SCALED = "p = MatMul(q, k) s = Div(p, three) "
WEIGHTED = "a = Softmax(m) y = MatMul(a, v)"
GUARDED = "a = Softmax(m) n = IsNaN(a) z = Where(n, zero, a) y = MatMul(z, v)"
ATTENTIONS = [
    (True, "m = MatMul(q, k) " + WEIGHTED),
    (True, "b = Mul(q, half) c = Mul(k, half) s = MatMul(b, c) m = Add(bias, s) " + WEIGHTED),
    (True, SCALED + "b = Add(s, bias) m = Where(seen, b, low) " + WEIGHTED),
    (True, SCALED + "b = Where(seen, low, s) m = Add(b, bias) " + WEIGHTED),
    (True, SCALED + "b = Where(seen, zero, hidden) m = Add(s, b) " + GUARDED),
    (False, SCALED + "m = Where(seen, s, one) " + WEIGHTED),
    (False, SCALED + "b = Add(s, bias) m = Mul(b, half) " + WEIGHTED),
    (False, SCALED + "a = Softmax<axis = -2>(s) y = MatMul(a, v)"),
]


@pytest.mark.parametrize(
    "batches", [([2, 3], [2, 3]), ([2, 3], [2, 1]), ([1, 3], [2, 3]), ([2], [2])]
)
@pytest.mark.parametrize(("found", "nodes"), ATTENTIONS)
def test_attention(tmp_path, found, nodes, batches):
    queries, keys = batches
    feed = {
        "q": noise(*queries, 5, 4),
        "k": noise(*keys, 4, 7),
        "v": noise(*keys, 7, 6),
        "bias": noise(*keys, 1, 7),
        "seen": np.arange(7) < np.arange(5)[:, None] * 2,  # One query sees nothing, and one all.
    }
    ports = ", ".join(
        f"{'bool' if name == 'seen' else 'float'}[{', '.join('?' * value.ndim)}] {name}"
        for name, value in feed.items()
    )
    model = parse(f"g ({ports}) => (float[] y) {{ {nodes} }}", **NUMBERS)
    assert ("attention" in op_types(check(write(tmp_path, model), feed))) == found


def test_an_exported_block_has_the_plan_of_our_own(tmp_path):
    """As PyTorch writes it: with arithmetic on shapes, and the key flipped as one batch."""
    text = """g (float[B, S, 32] x) => (float[B, S, 32] y) {
        m = ReduceMean(x, last) c = Sub(x, m) square = Pow(c, two)
        v = ReduceMean(square, last) s = Add(v, eps) d = Sqrt(s) n = Div(c, d)
        shape = Shape(n) batch = Gather(shape, first) length = Slice(shape, second, last)
        split = Concat<axis = 0>(batch, length, last, width)
        heads = Reshape(n, split) q = Transpose<perm = [0, 2, 1, 3]>(heads)
        merge = Concat<axis = 0>(last, length, width)
        merged = Reshape(q, merge) flipped = Transpose<perm = [0, 2, 1]>(merged)
        part = Concat<axis = 0>(batch, last, width, length) k = Reshape(flipped, part)
        p = MatMul(q, k) scores = Div(p, two) a = Softmax(scores) o = MatMul(a, q)
        back = Transpose<perm = [0, 2, 1, 3]>(o) context = Reshape(back, shape)
        u = Div(context, root) e = Erf(u) g = Add(e, one) h = Mul(context, g) y = Mul(h, half)
    }"""
    sizes = {"first": [0], "second": [1], "last": [-1], "width": [4]}
    x = noise(3, 10, 32)
    imported = check(write(tmp_path, parse(text, **sizes, **NUMBERS)), {"x": x})

    heads = F.layer_norm(static.data("x", x.shape), [32], epsilon=1e-3).reshape([3, 10, 8, 4])
    own = F.gelu(F.scaled_dot_product_attention(heads, heads, heads).reshape(x.shape))
    plans = run.explain(["y"], imported, x=x), run.explain([own], x=x)
    theirs, ours = ([each.kernel for each in plan.instructions] for plan in plans)
    assert theirs == ours
