"""Writes the fuzzer's first inputs, in a folder for each target.

    python -m fuzz.seeds FOLDER [--all]

Without --all it takes seconds, and leaves out ONNX's node tests and the models that Paddle exports.
"""

import contextlib
import copy
import hashlib
import os
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import oarlock as paddle
from executor.random.random_program import RandomProgram
from framework.language_model import LanguageModel
from fuzz.by_hand import DTYPES, json_op, json_program, json_value, paddle_record
from fuzz.paddle_seeds import cut_all
from fuzz.wire import rewritten
from oarlock import static
from operators.harness import FLOATS, Function
from operators.interchange.onnx.differential.drawing import ENTRIES, Draw, load_entries, versions
from operators.interchange.onnx.importing import graphs, node_cases, test_sequences
from operators.interchange.paddle import test_files, test_op_table
from operators.interchange.paddle.reference import in_paddle
from operators.test_declarations import CASES, draw

LARGEST_SEED = 24_000


def bare(program):
    """Without source lines, which would draw most of the mutations."""
    return rewritten(program.serialize_to_string(), [1, 4, 102], lambda source: None)


def of_operators(folder, everything):
    for index, case in enumerate(CASES):
        dtype = case.dtypes[0]
        arrays = draw(case, case.inputs[0], dtype)
        ways = [(False, False), (True, False), (False, case.gradient and dtype in FLOATS)]
        for known, gradient in ways if everything else [ways[index % 3]]:
            with contextlib.suppress(ValueError, NotImplementedError):  # Some need their sizes.
                function = Function(case.build, arrays, known=known, gradient=gradient)
                yield "program", bare(function.program)
                if index % 4 == 0 and not gradient:
                    yield from saved(function, folder)


def saved(function, folder):
    program = function.program
    feeds = [var for var in program.list_vars() if var.is_data]
    static.save_inference_model(folder / "m", feeds, function.outputs, program=program)
    yield "file", (folder / "m.oarmodel").read_bytes()
    paddle.onnx.export(folder / "m.oarmodel", folder / "m.onnx")
    yield "onnx", (folder / "m.onnx").read_bytes()


def of_training(folder, everything):
    for seed in range(300 if everything else 30):
        yield "program", bare(RandomProgram(seed).main)
    model = LanguageModel(width=2)
    static.Executor().run(static.default_startup_program())
    yield "file", static.serialize_persistables([model.ids], [model.logits], None)
    static.save(model.program, folder / "m")
    yield "file", (folder / "m.oarckpt").read_bytes()
    yield "program", bare(model.minimize().program)


def of_storage_types(folder):
    for dtype in ("int8", "int16", "float16", "bfloat16"):
        with static.program_guard(static.Program(), startup := static.Program()):
            x = static.data("x", [-1, 2], dtype)
            w = static.create_global_var([2], 3, dtype, name=f"w_{dtype}")
            y = paddle.concat([x * w, x[::-1]]).max(0).astype("float64")
            static.Executor().run(startup)
            static.save_inference_model(folder / "m", [x], [y])
        yield "file", (folder / "m.oarmodel").read_bytes()
        yield "program", bare(y.block.program)


def of_onnx(everything):
    model = graphs.parse(
        """g (float[N, 2] x, bool c) => (float[N, 2] y) {
            h = local.Twice <alpha = 0.5> (x)
            y = If(c) <then_branch = a () => (float[N, 2] p) { p = MatMul(h, w) },
                       else_branch = b () => (float[N, 2] q) { q = Neg(h) }>
        }
        <domain: "local", opset_import: ["": 18]>
        Twice <alpha> (a) => (b) { e = Elu <alpha: float = @alpha> (a) b = Add(e, e) }""",
        w=np.eye(2, dtype="float32"),
    )
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data", 8, 16)
    yield "onnx", model.SerializeToString()
    text = """g (float16[N, 2] x, int8[2] i) => (bfloat16[N, 2] y, int16[2] k) {
        twin = Identity(w) h = MatMul(x, twin) y = Cast <to = 16> (h)
        j = Cast <to = 5> (i) k = Add(j, s) }"""
    model = graphs.parse(text, w=np.eye(2, dtype="float16"), s=np.int16([1, -300]))
    yield "onnx", model.SerializeToString()
    text = "g (float[N, 2] x) => (float y) { t = Neg(x) y = ai.onnx.ml.ZipMap(t) }"
    yield "onnx", graphs.parse(text).SerializeToString()
    yield "onnx", graphs.parse(test_sequences.APPENDING.format(count="length")).SerializeToString()
    # ONNX's node tests have none of ONNX Runtime's own ops.
    load_entries()
    for op in sorted(ENTRIES.keys() - versions()):
        for number in range(8 if everything else 2):
            yield "onnx", Draw(op, 0, number).model().SerializeToString()
    for index, case in enumerate(node_cases.cases() if everything else []):
        ((inputs, _),) = node_cases.data_sets(case)
        ways = [node_cases.with_constants, node_cases.with_unknown_sizes, node_cases.as_written]
        for change in [ways[index % 3]] if "expanded" in case.name else ways:
            model = copy.deepcopy(case.model or onnx.load(Path(case.model_dir, "model.onnx")))
            change(model, inputs)
            if model.ByteSize() < LARGEST_SEED // 6:
                yield "onnx", model.SerializeToString()


def of_paddle(folder, everything):
    yield "paddle_desc", test_files.PROGRAM
    x, y = json_value(1, [-1, 2]), json_value(2, [-1, 2])
    ops = [json_op("1.data", [], [x], name="x"), json_op("1.softmax", [1], [y], axis=-1)]
    yield "paddle_json", json_program([*ops, json_op("1.fetch", [2], name="y", col=0)])
    for dtype in DTYPES:
        for shape in ([], [0, 2], [2, 3]):
            record = paddle_record(dtype, shape, np.ones(shape, dtype).tobytes())
            with_sequences = struct.pack("<IQQQQ", 0, 1, 16, 0, 2) + record[12:]
            yield "paddle_tensors", record + with_sequences

    for release, form in ((2, "pdmodel"), (3, "json")) if everything else ():
        with contextlib.suppress(pytest.skip.Exception):
            (folder / form).mkdir()
            in_paddle(release, "export.py", folder / form, *test_op_table.MODELS[form])
            in_paddle(release, "traced_models.py", folder / form)
    files = sorted(folder.glob("*/*/*"))
    if "OARLOCK_TEST_DATA" in os.environ:
        files += sorted(Path(os.environ["OARLOCK_TEST_DATA"]).glob("paddle*/*/*"))
    yield from cut_all(
        file
        for file in files
        if (file.suffix in (".json", ".pdmodel") or file.name == "__model__")
        and (everything or file.suffix == ".json" or file.stat().st_size < 400_000)
    )


def main(corpus, everything):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for target, seed in (
            *of_operators(folder, everything),
            *of_training(folder, everything),
            *of_storage_types(folder),
            *of_onnx(everything),
            *of_paddle(folder, everything),
        ):
            if len(seed) <= LARGEST_SEED:
                (corpus / target).mkdir(parents=True, exist_ok=True)
                (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--all" in sys.argv)
