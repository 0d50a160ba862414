"""Recurrent layers, attention and control flow."""

import numpy as np
import onnx

from operators.interchange.onnx.differential.drawing import draws
from operators.interchange.onnx.differential.draws_reductions import SUMS

# How many of alpha and beta each takes.
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1}
ACTIVATIONS |= {"ThresholdedRelu": 1, "Elu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


@draws("RNN GRU LSTM")
def recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op]
    steps, batch, width, hidden = d.ints(4, 1, 4)
    d.set(hidden_size=hidden)
    d.maybe(direction=["forward", "reverse", "bidirectional"], linear_before_reset=[0, 1])
    d.maybe(layout=[0, 0, 0, 1])
    ways = 2 if d.get("direction") == "bidirectional" else 1
    plain = bool(d.get("layout"))  # Only onnx.reference has that layout, and it has little else.
    if not plain and d.chance(0.4):
        d.maybe(clip=[0.5, 3.0], input_forget=[0, 1])
    if not plain and d.chance():
        names = [d.pick(*ACTIVATIONS) for _ in range(ways * functions)]
        d.set(activations=names)
        steps = min(steps, 2)  # Gates without a bound soon overflow.
        if d.chance() or {"Affine", "ScaledTanh", "ThresholdedRelu"} & set(names):
            for i, name in enumerate(("activation_alpha", "activation_beta")):
                numbers = [d.pick(0.3, 0.7) for each in names if ACTIVATIONS[each] > i]
                d.setting(name, numbers)

    def numbers(*shape, share=1):
        return d.values(shape, "float32", "plain") / 4 if d.chance(share) else None

    d.input(numbers(*([batch, steps] if plain else [steps, batch]), width))
    d.input(numbers(ways, gates * hidden, width))
    d.input(numbers(ways, gates * hidden, hidden))
    d.input(numbers(ways, 2 * gates * hidden, share=0.7))
    d.input(np.int32(d.ints(batch, 0, steps)) if not plain and d.chance() else None)
    for _ in range(len(d.schema.outputs) - 1):
        d.input(numbers(*([batch, ways] if plain else [ways, batch]), hidden, share=0.6))
    if d.op == "LSTM":
        d.input(numbers(ways, 3 * hidden, share=0.3))
    d.output_count = d.int(1, len(d.schema.outputs))
    d.tolerance = (1e-3, 1e-4)
    if not plain:
        d.unreferenced()


@draws("Attention")
def attention(d):
    batch, heads, sharers, queries, keys, width, value_width = d.ints(7, 1, 3)
    past = d.int(0, 3) if d.chance(0.3) else None
    flat = d.chance(0.3)
    for count, length, size in (
        (heads * sharers, queries, width),
        (heads, keys, width),
        (heads, keys, value_width),
    ):
        d.input(d.finite([batch, length, count * size] if flat else [batch, count, length, size]))
    if flat:
        d.set(q_num_heads=heads * sharers, kv_num_heads=heads)
    total = keys + (past or 0)
    covered = d.int(1, total) if d.opset >= 24 and d.chance(0.2) else total
    shape = [*d.broadcastable([batch, heads * sharers]), queries, covered]
    visible = d.rng.random(shape) < 0.7
    d.input(d.pick(None, visible, np.where(visible, d.finite(shape), np.float32(-np.inf))))
    for size in (width, value_width):
        d.input(None if past is None else d.finite([batch, heads, past, size]))
    if d.opset >= 24 and past is None and d.chance(0.3):
        d.input(d.ints(batch, 0, covered))
    d.maybe(is_causal=[0, 1], scale=[0.3, 2.0], softcap=[0.0, 0.0, 2.0])
    d.maybe(qk_matmul_output_mode=[0, 1, 2, 3], left_window_size=[-1, 0, 1])
    if not d.get("is_causal"):
        d.maybe(right_window_size=[-1, 0, 1])
    if d.get("is_causal") and past is not None and queries == 1:
        d.departs("It takes a single query after a past to be the last, and hides no key from it.")
    d.output_count = 1 if past is None else d.int(3, 4)
    if d.output_count == 4 and d.get("qk_matmul_output_mode") == 2:
        d.departs("It shows a hidden score as the lowest float, and not as minus infinity.")
    if d.output_count == 4 and d.get("softcap") and not d.get("qk_matmul_output_mode"):
        d.unreferenced()  # It caps the scores that should be raw.
    d.tolerance = SUMS


@draws("RotaryEmbedding")
def rotary_embedding(d):
    batch, heads, length, half = d.ints(4, 1, 3)
    flat = d.chance()
    d.input(
        d.finite([batch, length, heads * 2 * half] if flat else [batch, heads, length, 2 * half])
    )
    if flat:
        d.set(num_heads=heads)
    d.maybe(interleaved=[0, 1], rotary_embedding_dim=[0, 2 * d.int(1, half)])
    half = d.get("rotary_embedding_dim", 0) // 2 or half
    by_position = d.chance()
    for _ in range(2):
        d.input(d.finite([5, half] if by_position else [batch, length, half]))
    if by_position:
        d.input(d.rng.integers(0, 5, [batch, length]))


def body(text):
    return onnx.parser.parse_graph(text)


@draws("If")
def choice(d):
    d.input(np.full(d.pick([], [1]), d.chance()))
    d.input(d.finite(d.shape(1, 3)))
    d.names.pop()  # The branches read it from outside.
    nodes = ["Neg(x1)", "Identity(x1)", "Mul(x1, x1)"]
    nodes += ["Concat<axis = 0>(x1, x1)"] * (d.opset >= 11)
    for name in ("then_branch", "else_branch"):
        d.set(**{name: body(f"{name} () => (r) {{ r = {d.pick(*nodes)} }}")})


@draws("Loop")
def loop(d):
    limited, checked = d.pick((True, True), (True, False), (False, True))
    limit = d.input(np.array(d.pick(-1, 0, 1, 2, 5)) if limited else None)
    starts = d.input(np.array(d.chance(0.8)) if checked else None)
    x = d.input(d.finite(d.shape(1, 2)))
    grows, last = d.opset >= 11 and d.chance(0.3), d.int(0, 5)
    row = f"float[{', '.join(map(str, x.shape))}]"
    state = f"float[{', '.join('?' * x.ndim)}]" if grows else row
    text = f"""b (int64 i, bool go, {state} s) => (bool more, {state} t, {row} row) {{
        n = Cast<to = 1>(i)
        last = Constant<value = float {{{last}}}>()
        more = Less(n, last)
        t = {"Concat<axis = 0>(s, x2)" if grows else "Add(s, n)"}
        row = Mul(x2, n)
    }}"""
    d.set(body=body(text))
    d.output_count = 2
    if not checked and last + 1 < limit:
        d.departs("Without a condition input, it still stops at the body's condition.")

    # onnx.reference makes no iteration without a condition input.
    def formula():
        iterations = min(limit if limited else 9, (last + 1) * starts if checked else 9)
        numbers = np.arange(iterations, dtype="float32")
        final = np.concatenate([x] * (len(numbers) + 1)) if grows else x + numbers.sum()
        return [final, np.multiply.outer(numbers, x)]

    d.specified(formula)


@draws("Scan")
def scan(d):
    steps, row = d.size(), d.shape(1, 2, empty=False)
    if steps == 0:
        d.departs("It divides by zero, which ends the process.")
    d.input(d.finite(row))
    rank = len(row) + 1
    d.maybe(scan_input_directions=[d.ints(2, 0, 1)])
    d.maybe(scan_input_axes=[[d.axis(rank), d.axis(rank)]], scan_output_axes=[[d.axis(rank)]])
    d.maybe(scan_output_directions=[[0], [1]])
    for axis in d.get("scan_input_axes", [0, 0]):
        d.input(d.finite([*row[: axis % rank], steps, *row[axis % rank :]]))
    each = f"float[{', '.join(map(str, row))}]"
    d.set(
        num_scan_inputs=2,
        body=body(f"""b ({each} s, {each} u, {each} v) => ({each} t, {each} y) {{
            p = Mul(s, u)
            t = Add(p, v)
            y = Neg(t)
        }}"""),
    )
    d.output_count = 2
    d.tolerance = (1e-3, 1e-3)

    # onnx.reference has no axes and no directions.
    def formula():
        state, *sequences = d.arrays.values()
        axes, backs = d.get("scan_input_axes", [0, 0]), d.get("scan_input_directions", [0, 0])
        us, vs = (np.moveaxis(sequences[i], axes[i], 0)[:: 1 - 2 * backs[i]] for i in (0, 1))
        ys = np.zeros([steps, *row], "float32")
        for step in range(steps):
            state = state * us[step] + vs[step]
            ys[step] = -state
        ys = ys[:: 1 - 2 * d.get("scan_output_directions", [0])[0]]
        return [state, np.moveaxis(ys, 0, d.get("scan_output_axes", [0])[0])]

    d.specified(formula)
