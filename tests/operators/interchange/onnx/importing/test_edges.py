"""What no single drawn node shows: narrow floats across nodes, hidden keys, and plans."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from oarlock import static
from operators.interchange.onnx.importing.graphs import check, op_types, parse, run, write
from support import assert_close, noise


def load(folder, text, opset=19, **weights):
    program, _, fetches = static.load_inference_model(write(folder, parse(text, opset, **weights)))
    return program, fetches


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_a_cast_rounds_at_every_tie_of_a_narrow_type(tmp_path, narrow, wide):
    with np.errstate(all="ignore"):
        numbers = np.arange(2**15, dtype="uint16").view(narrow).astype("float64")
        numbers = np.append(numbers[np.isfinite(numbers)], 2.0 ** ml_dtypes.finfo(narrow).maxexp)
        low, high = numbers[:-1], numbers[1:]
        ties = ((low + high) / 2).astype(wide)
        x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
        even = np.where(low.astype(narrow).view("uint16") % 2 == 0, low, high)
        expected = np.concatenate([low, even, high]).astype(narrow).astype("float32")
    to = helper.np_dtype_to_tensor_dtype(np.dtype(narrow))
    text = f"""g ({"float" if wide == "float32" else "double"}[N] x) => (float[N] y) {{
        h = Cast<to = {to}>(x) y = Cast<to = 1>(h) }}"""
    program, fetches = load(tmp_path, text)
    for sign in (1, -1):
        np.testing.assert_array_equal(run(fetches, program, x=sign * x)[0], sign * expected)


@pytest.mark.parametrize(
    ("nodes", "rounds"),
    [
        ("like = Identity(h)", True),
        ("like = Mul(w, w)", True),
        ("like = ConstantOfShape<value = float16[1] {0}>(one)", True),
        ("like = local.Twice(h)", True),
        (
            "like = If(c) <then_branch = t () => (r) { r = Neg(h) },"
            " else_branch = e () => (r) { r = Abs(h) }>",
            True,
        ),
        ("like = Loop(n, c, h) <body = b (i, go, s) => (go, t) { t = Neg(s) }>", True),
        ("like = Cast<to = 1>(h)", False),
        ("like = Pow(x, h)", False),
    ],
)
def test_cast_like_rounds_to_the_type_that_the_file_has(tmp_path, nodes, rounds):
    text = f"""g (float[1] x, float16[1] h, bool c, int64 n) => (float[1] y) {{
        {nodes} z = CastLike(x, like) y = Cast<to = 1>(z) }}
    <domain: "local", opset_import: ["": 19]> Twice (x) => (y) {{ y = Add(x, x) }}"""
    program, fetches = load(tmp_path, text, w=np.float16([2]), one=[1])
    x = np.float32([2049])
    (y,) = run(fetches, program, x=x, h=x, c=np.array(True), n=np.array(1))
    assert y.tolist() == [2048 if rounds else 2049]


def test_a_gradient_passes_through_a_narrow_cast(tmp_path):
    text = "g (float[3] x) => (float16[3] y) { p = Mul(x, w) y = Cast<to = 10>(p) }"
    program, fetches = load(tmp_path, text, w=noise(3))
    (w,) = program.all_parameters()
    w.trainable = True
    with static.program_guard(program):
        gradients = static.gradients(fetches[0].sum(), w)
    assert_close(run(gradients, program, x=noise(3, seed=1)), [noise(3, seed=1)], 0)


def test_attention_is_found_through_a_narrow_cast_of_its_weights(tmp_path):
    text = """g (float16[1, 4, 8] q, float16[1, 8, 4] k, float16[1, 4, 8] v)
        => (float16[1, 4, 8] y) {
        s = MatMul(q, k) wide = Cast<to = 1>(s) p = Softmax(wide) h = Cast<to = 10>(p)
        y = MatMul(h, v) }"""
    assert "attention" in op_types(load(tmp_path, text)[0])


@pytest.mark.parametrize("cap", [0.0, 2.0])
def test_attention_hides_a_masked_key_and_no_other_nan(tmp_path, cap):
    text = f"""g (float[1, 1, 3, 2] q, float[1, 1, 4, 2] k, float[1, 1, 4, 2] v, bool[3, 4] m)
        => (float[1, 1, 3, 2] y) {{ y = Attention<softcap = {cap}>(q, k, v, m) }}"""
    program, fetches = load(tmp_path, text, 23)
    q, k, v = noise(1, 1, 3, 2), noise(1, 1, 4, 2), noise(1, 1, 4, 2, seed=1)
    mask = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]], bool)
    (clean,) = run(fetches, program, q=q, k=k, v=v, m=mask)
    k[..., 3, :] = v[..., 3, :] = k[..., 2, :] = np.nan
    (y,) = run(fetches, program, q=q, k=k, v=v, m=mask)
    np.testing.assert_allclose(y[0, 0], [clean[0, 0, 0], [np.nan] * 2, [0, 0]], 1e-6)


def test_a_squeeze_without_axes_says_when_a_run_would_change_the_rank(tmp_path):
    text = "g (float[N, 1, 3] x) => (float[N, 3] y) { t = Squeeze(x) y = Relu(t) }"
    program = check(write(tmp_path, parse(text)), {"x": noise(2, 1, 3)})
    with pytest.raises(ValueError, match=r"must leave the rank 2.*name the axes"):
        run(["y"], program, x=noise(1, 1, 3))


def test_a_batch_that_keeps_its_size_is_not_resized(tmp_path):
    text = """g (float[N, 2, 4, 4] x) => (float[N, 2, 8, 8] y) {
        s = Shape<end = 2>(x) sizes = Concat<axis = 0>(s, pixels)
        y = Resize<mode = "linear">(x, "", "", sizes) }"""
    kernels = []
    for batch in ("N", "3"):
        model = parse(text.replace("N", batch), pixels=[8, 8])
        program = check(write(tmp_path, model), {"x": noise(3, 2, 4, 4)})
        plan = run.explain(["y"], program, x=noise(3, 2, 4, 4))
        kernels.append(len(plan.instructions))
    assert kernels[0] == kernels[1]
