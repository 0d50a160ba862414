"""The opsets that docs/onnx_models.md names are those that load, for every imported op."""

import re

import onnx
import pytest

from measuring.common.environment import ROOT
from oarlock import static
from operators.interchange.onnx.differential.drawing import ENTRIES, Draw, load_entries, versions

PAGE = " ".join((ROOT / "docs/onnx_models.md").read_text().split())
OLDEST, NEWEST = map(int, re.search(r"opsets (\d+) to (\d+) with these exceptions", PAGE).groups())
FIRST_OPSETS = {op: int(opset) for op, opset in re.findall(r"`(\w+)` before (\d+)", PAGE)}
DRAWS = 6

load_entries()


def load(model, folder):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with static.scope_guard(static.Scope()):
        return static.load_inference_model(folder / "model.onnx")[0]


def with_default_attributes(draw):
    """The model, in which the node spells out every attribute that has a default."""
    model = draw.model()
    for name, attribute in draw.schema.attributes.items():
        if attribute.default_value.name and name not in draw.attributes:
            model.graph.node[len(draw.before)].attribute.append(attribute.default_value)
    return model


def outcome(draw, folder):
    """Whether it "loads", or the op that is refused and the first opset in which it would load."""
    try:
        load(with_default_attributes(draw), folder)
    except NotImplementedError as error:
        refusal = re.search(r"(\w+): Oarlock lacks this op before opset (\d+)", str(error))
        assert refusal, f"{error}\n{draw}"
        return refusal[1], int(refusal[2])
    except ValueError:
        return "invalid"  # The draws follow the later versions, which allow more than the first.
    return "loads"


@pytest.mark.parametrize("op", sorted(ENTRIES.keys() & versions()))
def test_an_op_loads_in_every_opset_that_the_docs_promise(op, tmp_path):
    opsets = [opset for opset in range(OLDEST, NEWEST + 1) if onnx.defs.has(op, opset)]
    assert opsets
    for opset in opsets:
        draws = (Draw(op, 0, number, opset) for number in range(DRAWS))
        outcomes = (outcome(draw, tmp_path) for draw in draws)
        found = next((each for each in outcomes if each != "invalid"), "invalid")
        culprit = "Cast" if op == "Loop" else op  # The body of the drawn Loop has a Cast.
        first = FIRST_OPSETS.get(culprit, OLDEST)
        assert found == ("loads" if opset >= first else (culprit, first)), opset


@pytest.mark.parametrize("opset", [OLDEST - 1, NEWEST + 1])
def test_other_opsets_are_refused(opset, tmp_path):
    model = Draw("Relu", 0, 0).model()
    model.opset_import[0].version = opset
    with pytest.raises(NotImplementedError, match="Oarlock lacks"):
        load(model, tmp_path)
