import argparse
import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from measuring.common.environment import TOOLS
from measuring.memory import comparison
from measuring.memory.report import MIB, Plan, Run, Target, judge, shortfalls, tabulate

TARGET = Target("gpt", "auto", peak=0.5, time=1.25)
PLANS = {"baseline": Plan(100 * MIB, 100 * MIB, 5), "budget 50%": Plan(42 * MIB, 40 * MIB, 20)}
RUNS = {
    "baseline": Run(1.0, 101 * MIB, 10),
    "budget 50%": Run(1.0, 43 * MIB, 12),
    "torch": Run(1.0, 120 * MIB, 20),
    "torch-checkpointed": Run(1.0, 30 * MIB, 30),
    "jax": Run(1.0, 200 * MIB, 40),
}


def cells(result):
    """The rows of the tables of one workload, without their padding."""
    tables = tabulate({"versions": {}, "workloads": {"gpt": result}})
    return [
        " ".join(line.split()) for table in tables for line in table.markdown().splitlines()[2:]
    ]


def test_a_budget_holds_and_resident_memory_confirms_it():
    arguments = ["--workloads", "gpt", "--peers", "--json", "--seconds", "0", "--rounds", "1"]
    command = [sys.executable, TOOLS / "measure", "memory", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    measured = json.loads(result.stdout)["workloads"]["gpt"]
    assert not measured["refusals"] and measured["losses_agree"]
    (row,) = measured["rows"]
    assert not {"peak", "resident"} & set(row["missed"]), measured


def test_a_budget_that_cannot_be_met_is_reported_with_its_reason(monkeypatch):
    monkeypatch.setattr(comparison, "TARGETS", [replace(TARGET, peak=0.001)])
    measured = comparison.measure("gpt", [], argparse.Namespace(seconds=0, rounds=1))
    assert cells(measured)[0].endswith("| - | - | - | - | - |")
    (reason,) = measured["refusals"].values()
    (line,) = shortfalls({"gpt": measured})
    assert "budget" in reason and line.endswith(f"was refused: {reason}")


@pytest.mark.parametrize(
    ("missed", "side", "plan", "run"),
    [
        ("peak", "budget 50%", Plan(51 * MIB, 51 * MIB, 20), Run(1.0, 51 * MIB, 12)),
        ("time", "budget 50%", None, Run(1.0, 43 * MIB, 13)),
        ("resident", "budget 50%", None, Run(1.0, 48 * MIB, 12)),
        ("resident", "baseline", None, Run(1.0, 80 * MIB, 10)),
        ("arena", "budget 50%", Plan(42 * MIB, 38 * MIB, 20), None),
        ("arena", "baseline", Plan(100 * MIB, 90 * MIB, 5), None),
        ("planning", "budget 50%", Plan(42 * MIB, 40 * MIB, 1001), None),
        ("baseline over PyTorch", "torch", None, Run(1.0, 100 * MIB, 20)),
    ],
)
def test_each_target_is_judged(missed, side, plan, run):
    plans, runs = PLANS | ({side: plan} if plan else {}), RUNS | ({side: run} if run else {})
    row = judge(TARGET, plans, runs)
    assert row["missed"] == [missed]
    (line,) = shortfalls({"gpt": {"rows": [row], "refusals": {}}})
    assert line.startswith(f"gpt, budget 50% missed: {missed}.")


def test_the_tables():
    result = {
        "plans": {side: asdict(plan) for side, plan in PLANS.items()},
        "runs": {side: asdict(run) for side, run in RUNS.items()},
        "refusals": {},
        "rows": [judge(TARGET, PLANS, RUNS)],
    }
    assert cells(result) == [
        "| gpt | budget 50% | 100 | 42 | 42.0% | 1.20x | 5.0% | 20 ms |",
        "| gpt | Oarlock, budget 50% | 101 | 43 | 10 | 12 |",
        "| gpt | PyTorch eager | 120 | 30 | 20 | 30 |",
        "| gpt | JAX | 200 | - | 40 | - |",
    ]
    assert not list(shortfalls({"gpt": result}))
