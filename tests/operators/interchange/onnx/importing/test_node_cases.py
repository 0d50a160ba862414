import re

import pytest

from measuring.common.environment import ROOT
from oarlock import _core
from operators.interchange.onnx.importing import node_cases

PAGE = (ROOT / "docs/onnx_models.md").read_text()


# One test, since making the cases takes longer than running them.
def test_each_case_passes_or_is_refused_by_name():
    for change in (node_cases.with_constants, node_cases.with_unknown_sizes, node_cases.as_written):
        outcomes = node_cases.run_all(change)
        others = {name: text for name, text in outcomes.items() if text not in node_cases.OUTCOMES}
        unclear = [
            f"{name}: {text}"
            for name, text in others.items()
            if not re.match(r"it has (ops|types) that Oarlock lacks: \w|node .*Oarlock", text)
        ]
        assert unclear == [], change.__name__
        assert list(outcomes.values()).count("passed") > 1700, change.__name__
    passed = list(outcomes.values()).count("passed")
    assert f"| {len(outcomes):,} | {passed:,} |" in PAGE, "run node_cases.py for the new counts"


def test_the_docs_name_the_missing_ops():
    defs = pytest.importorskip("onnx.defs")
    standard = {schema.name for schema in defs.get_all_schemas() if schema.domain == ""}
    listed = set(re.findall(r"`(\w+)`", PAGE.partition("### Missing")[2].partition("\n#")[0]))
    assert listed & standard == standard - set(_core.onnx_op_types())
