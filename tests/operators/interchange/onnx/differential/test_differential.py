"""Every imported op, on drawn attributes and edge inputs. judging.py says what is right.

OARLOCK_ONNX_DRAWS sets the number of draws for each op, and OARLOCK_ONNX_SEED their seed. With -s,
pytest shows what each op was held against.
"""

import os
from collections import Counter

import pytest

from oarlock import _core
from operators.interchange.onnx.differential.drawing import ENTRIES, Draw, load_entries
from operators.interchange.onnx.differential.judging import judge

DRAWS = int(os.environ.get("OARLOCK_ONNX_DRAWS", "50"))
SEED = int(os.environ.get("OARLOCK_ONNX_SEED", "0"))

load_entries()


def test_every_imported_op_has_an_entry():
    assert sorted(ENTRIES) == sorted(_core.onnx_op_types())


@pytest.mark.parametrize("op", sorted(ENTRIES))
def test_drawn_nodes(op, tmp_path):
    verdicts = Counter()
    for number in range(DRAWS):
        draw = Draw(op, SEED, number)
        try:
            verdicts[judge(draw, tmp_path)] += 1
        except Exception as error:
            raise AssertionError(f"{error}\n{draw}") from error
    print(op, dict(verdicts))
    assert verdicts["unjudged"] < DRAWS / 2
