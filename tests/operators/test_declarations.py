"""The checks that each declared case gets."""

import functools
import importlib
import pathlib
import zlib

import numpy as np
import pytest

import oarlock as paddle
from oarlock import _core, func, static
from operators.harness import FLOATS, TUNED, Function, as_list, assert_close

TABLES = sorted(pathlib.Path(__file__).parent.glob("cases/*.py"))
CASES = [
    case
    for path in TABLES
    for case in importlib.import_module(f"operators.cases.{path.stem}").CASES
]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def draw(case, specs, dtype):
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))

    def one(shape):
        if dtype in FLOATS:
            return np.asarray(rng.uniform(*case.domain, shape), dtype)
        low, high = {"bool": (0, 2), "uint8": (0, 256)}.get(dtype, (-9, 10))
        return np.asarray(rng.integers(low, high, shape), dtype)

    return [one(spec) if isinstance(spec, tuple) else spec.copy() for spec in specs]


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype not in FLOATS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, -3, -1, 0, 1, 2, 7, high - 1, high]).astype(dtype)
    sizes = np.array([0, 1e-18, 0.5, 1, 2, 3, 80, 1000, 4e9, 1e30, np.finfo(dtype).max, np.inf])
    return np.array([*sizes, *-sizes, np.nan], dtype)


def expect(case, arrays):
    with np.errstate(all="ignore"):
        return as_list(case.numpy(*arrays))


def assert_all_close(actual, expected, context, **tolerances):
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted, context, **tolerances)


def check_kernels(function, arrays, expected, context, **tolerances):
    reference = function(*arrays, isa="reference", fusion=False)
    assert_all_close(reference, expected, (context, "reference"), **tolerances)
    for isa, fusion in [*((isa, True) for isa in TUNED), ("auto", False)]:
        tuned = function(*arrays, isa=isa, fusion=fusion)
        assert_all_close(tuned, reference, (context, isa, fusion), **tolerances)


def test_every_operator_is_declared():
    assert {case.op for case in CASES} == set(_core.operators())
    assert len({case.name for case in CASES}) == len(CASES)


@over(CASES)
def test_builds_its_operator(case):
    arrays = draw(case, case.inputs[0], case.dtypes[0])
    function = Function(case.build, arrays, gradient=case.op.endswith("_grad"))
    assert case.op in {op.type for block in function.program.blocks for op in block.ops}


@over(CASES)
def test_values(case):
    for dtype in case.dtypes:
        for specs in case.inputs:
            arrays = draw(case, specs, dtype)
            expected = expect(case, arrays)
            context = (dtype, [array.shape for array in arrays])
            function = Function(case.build, arrays)
            assert [y.shape for y in function.outputs] == [np.shape(y) for y in expected], context
            check_kernels(function, arrays, expected, context)

            unknown = Function(case.build, arrays, known=False)
            for y, value in zip(unknown.outputs, expected, strict=True):
                pairs = zip(y.shape, np.shape(value), strict=True)
                assert all(declared in (-1, size) for declared, size in pairs), context
            for fusion in (True, False):
                assert_all_close(unknown(*arrays, fusion=fusion), expected, (context, -1, fusion))


@over(CASES)
def test_strided_inputs(case):
    for dtype in {case.dtypes[0], case.dtypes[-1]}:
        for specs in case.inputs:
            arrays = draw(case, specs, dtype)
            expected = expect(case, arrays)
            for layout in ("transposed", "stepped", "inset"):
                function = Function(case.build, arrays, layout=layout)
                for isa, fusion in [("auto", True), ("auto", False), ("reference", True)]:
                    context = (dtype, [array.shape for array in arrays], layout, isa, fusion)
                    assert_all_close(function(*arrays, isa=isa, fusion=fusion), expected, context)


@over([case for case in CASES if case.elementwise])
def test_every_combination_of_edge_values(case):
    for dtype in case.dtypes:
        grids = np.meshgrid(*[edge_values(dtype)] * len(case.inputs[0]))
        arrays = [grid.ravel() for grid in grids]
        atol = 2 * np.finfo(dtype).tiny if dtype in FLOATS else None
        check_kernels(Function(case.build, arrays), arrays, expect(case, arrays), dtype, atol=atol)


@over([case for case in CASES if case.edges and not case.elementwise and case.dtypes[0] in FLOATS])
def test_an_edge_value_among_ordinary_ones(case):
    """One at a time, because a sum of several huge terms depends on its order."""
    for dtype in FLOATS:
        arrays = draw(case, case.inputs[0], dtype)
        function = Function(case.build, arrays)
        for array in arrays:
            if array.dtype != dtype:
                continue
            for position in {0, array.size // 2, array.size - 1}:
                ordinary = array.flat[position]
                for value in (np.inf, -np.inf, np.nan, 1e15, -1e15):
                    array.flat[position] = value
                    context = (dtype, position, value)
                    check_kernels(function, arrays, expect(case, arrays), context)
                array.flat[position] = ordinary


def in_a_loop(build, stepped):
    """`build` as the step of a loop, over the first axis of the arguments that are `stepped`."""

    def loop(*inputs):
        rnn = static.nn.StaticRNN()
        with rnn.step():
            arguments = [rnn.step_input(x) if i in stepped else x for i, x in enumerate(inputs)]
            rnn.output(*as_list(build(*arguments)))
        return rnn()

    return loop


@over(CASES)
def test_inside_a_loop(case):
    """The compiler may run it once for all steps, and sum its gradient outside the loop."""
    dtype = "float64" if "float64" in case.dtypes else case.dtypes[0]
    for specs in case.inputs[:3]:
        arrays = draw(case, specs, dtype)
        everything = set(range(len(arrays)))
        for stepped in {frozenset(chosen) for chosen in (everything, [0], [len(arrays) - 1])}:
            steps = [
                [np.roll(a, t) if i in stepped else a for i, a in enumerate(arrays)]
                for t in range(3)
            ]
            sequences = [
                np.stack([step[i] for step in steps]) if i in stepped else a
                for i, a in enumerate(arrays)
            ]
            expected = [np.stack(ys) for ys in zip(*(expect(case, s) for s in steps), strict=True)]
            weights = [
                np.cos(np.arange(y.size)).reshape(y.shape) for y in expected if case.gradient
            ]
            function = Function(in_a_loop(case.build, stepped), sequences, gradient=case.gradient)
            fused, plain = (function(*sequences, weights=weights, fusion=f) for f in (True, False))
            context = ([array.shape for array in arrays], stepped)
            assert_all_close(plain[: len(expected)], expected, context)
            assert_all_close(fused, plain, context, rtol=1e-10, atol=1e-10)


def finite_difference(function, arrays, weights, array, position, step=1e-6):
    centre = array.flat[position]
    sides = []
    for shift in (step, -step):
        array.flat[position] = centre + shift
        sides.append(function(*arrays))
    array.flat[position] = centre
    return sum(np.sum((a - b) * w) for a, b, w in zip(*sides, weights, strict=True)) / (2 * step)


@over([case for case in CASES if case.gradient])
def test_gradient(case):
    rng = np.random.default_rng(0)
    for specs in case.inputs:
        arrays = draw(case, specs, "float64")
        floats = [array for array in arrays if array.dtype == "float64"]
        weights = [np.asarray(rng.normal(size=np.shape(y))) for y in expect(case, arrays)]
        shapes = [array.shape for array in arrays]
        known = functools.partial(Function(case.build, arrays, gradient=True), weights=weights)
        gradients = known(*arrays)[len(weights) :]

        forward = Function(case.build, arrays)
        for array, gradient in zip(floats, gradients, strict=True):
            assert gradient.shape == array.shape, shapes
            for position in rng.permutation(array.size)[:12]:
                slope = finite_difference(forward, arrays, weights, array, position)
                assert gradient.flat[position] == pytest.approx(slope, rel=1e-5, abs=1e-6), shapes

        unknown = Function(case.build, arrays, known=False, gradient=True)
        for found in (
            known(*arrays, fusion=False),
            known(*arrays, isa="reference"),
            unknown(*arrays, weights=weights),
            unknown(*arrays, weights=weights, fusion=False),
        ):
            assert_all_close(found[len(weights) :], gradients, shapes, rtol=1e-10, atol=1e-10)


@over([case for case in CASES if not case.gradient and case.dtypes[0] in FLOATS])
def test_no_gradient_passes(case):
    arrays = draw(case, case.inputs[0], "float64" if "float64" in case.dtypes else "float32")
    function = Function(lambda *xs: case.build(*xs).astype("float64"), arrays, gradient=True)
    _, *gradients = function(*arrays, weights=[np.ones(np.shape(expect(case, arrays)[0]))])
    wanted = 1 if case.op == "round_in_blocks" else 0  # Its gradient goes straight through.
    assert all((gradient == wanted).all() for gradient in gradients)


@over(CASES)
def test_transforms(case):
    """`vmap`, `jvp` and second derivatives, for which no operator has a rule of its own."""
    for specs in case.inputs:
        arrays = draw(case, specs, "float64" if "float64" in case.dtypes else case.dtypes[0])
        check_vmap(case, arrays)
        if case.once_differentiable:
            with pytest.raises(NotImplementedError, match="no gradient"):
                check_derivatives(case, arrays)
        elif case.gradient:
            check_derivatives(case, arrays)


def check_vmap(case, arrays):
    """With each choice of mapped arguments, around the op and around a scan of it."""
    choices = sorted({tuple(range(len(arrays))), (0,), (len(arrays) - 1,)})
    grids = [
        np.array([[np.roll(a, 2 * b + t) for t in range(2)] for b in range(3)]) for a in arrays
    ]

    def mapped(chosen, inputs):
        def step(count, rows):
            given = dict(zip(chosen, rows, strict=True))
            arguments = [given[i] if i in given else x[0, 0] for i, x in enumerate(inputs)]
            return count + 1, as_list(case.build(*arguments))

        rows = [inputs[i] for i in chosen]
        return [
            *func.vmap(lambda rows: step(0, rows)[1])([x[:, 0] for x in rows]),
            *func.vmap(lambda rows: func.scan(step, 0, rows)[1])(rows),
        ]

    def stacked(chosen):
        results = [
            expect(
                case, [x[b, t, ...] if i in chosen else x[0, 0, ...] for i, x in enumerate(grids)]
            )
            for b, t in np.ndindex(3, 2)
        ]
        whole = [np.reshape(ys, (3, 2, *np.shape(ys[0]))) for ys in zip(*results, strict=True)]
        return [y[:, 0] for y in whole] + whole

    function = Function(lambda *xs: [y for c in choices for y in mapped(c, xs)], grids)
    expected = [y for chosen in choices for y in stacked(chosen)]
    assert_all_close(function(*grids), expected, ("vmap", [array.shape for array in arrays]))


def check_derivatives(case, arrays, step=1e-7):
    """Each derivative along one direction, against the difference of what it differentiates."""
    rng = np.random.default_rng(0)
    floats = [i for i, array in enumerate(arrays) if array.dtype == "float64"]
    direction = [np.asarray(rng.normal(size=arrays[i].shape)) for i in floats]
    weights = [np.asarray(rng.normal(size=np.shape(y))) for y in expect(case, arrays)]

    def build(*inputs):
        point, tangents = [inputs[i] for i in floats], list(inputs[len(arrays) :])

        def forward(point):
            given = dict(zip(floats, point, strict=True))
            return as_list(case.build(*(given.get(i, inputs[i]) for i in range(len(arrays)))))

        def loss(point):  # Not linear, so that the gradient of each output varies too.
            return sum(
                paddle.sin(y + w).sum() for y, w in zip(forward(point), weights, strict=True)
            )

        gradient, pull_back = func.vjp(func.grad(loss), point)
        return [
            *func.jvp(forward, [point], [tangents])[1],
            *pull_back(tangents)[0],
            *func.jvp(func.grad(loss), [point], [tangents])[1],
            *gradient,
        ]

    function = Function(build, arrays + direction)
    sides = []
    for distance in (step, -step):
        shifts = dict(zip(floats, direction, strict=True))
        moved = [
            np.asarray(a + distance * shifts[i]) if i in shifts else a for i, a in enumerate(arrays)
        ]
        gradient = function(*moved, *direction)[-len(floats) :]
        sides.append([*expect(case, moved), *gradient, *gradient])
    slopes = [(a - b) / (2 * step) for a, b in zip(*sides, strict=True)]
    found = function(*arrays, *direction)[: len(slopes)]
    assert_all_close(found, slopes, [array.shape for array in arrays], rtol=1e-5, atol=1e-6)
