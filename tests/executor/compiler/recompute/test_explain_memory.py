"""What `explain` says about memory."""

import re

import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import (
    SMALLEST,
    Trial,
    gradients,
    kept_bytes,
    scan,
    tower,
    weight,
)
from oarlock import static
from support import Runner, noise


def model(run):
    y = static.data("x", [500, 40])
    for layer in range(4):
        z = y @ weight(40, 40, seed=layer)
        y = paddle.sin(z)
    loss = (F.relu(y @ weight(40, 40)) @ weight(40, 40).detach()).sum()
    paddle.optimizer.SGD().minimize(loss)
    return Trial(run, [loss], x=noise(500, 40))


def section(plan, title):
    """Its heading, and its lines."""
    (text,) = [part for part in str(plan).split("\n\n") if part.startswith(title)]
    heading, *lines = text.splitlines()
    return heading, lines


def test_the_lists_name_ops_lines_and_bytes(run):
    trial = model(run)
    off, echo = trial.plan("off"), trial.plan("echo")
    assert off.recomputed == []
    assert [(a.op.type, a.bytes) for a in off.kept][:8] == [("matmul", 80000), ("sin", 80000)] * 4
    assert [(a.op.type, a.bytes, a.as_bits) for a in echo.kept] == [
        *[("matmul", 80000, False)] * 4,
        ("relu", 2500, True),
    ]
    assert [a.op.id for a in echo.recomputed] == [a.op.id for a in off.kept if a.op.type == "sin"]
    for activation in echo.recomputed:
        assert (activation.op.role, activation.bytes) == ("recompute", 80000)
        assert re.fullmatch(
            r"test_explain_memory.py:\d+: y = paddle.sin\(z\)", activation.op.source
        )
    assert {a.op.role for a in echo.kept} == {"forward"}


def test_the_text_sums_by_source_line(run):
    trial = model(run)
    plan = trial.plan("echo")
    heading, (products, mask) = section(plan, "Kept")
    assert heading in ("Kept for backward, 322 kB:", "Kept for backward, 323 kB:")
    assert re.fullmatch(r" +320 kB  \S+:\d+: z = y @ weight.*\[matmul x4\]", products)
    assert re.fullmatch(r" +2.5 kB  \S+:\d+: loss = .*\[relu as bits\]", mask)
    heading, (sines,) = section(plan, "Recomputed")
    assert heading == "Recomputed, 320 kB:" and sines.endswith("y = paddle.sin(z)  [sin x4]")
    assert "recomputing test_explain_memory.py" in str(plan)
    assert "ecomputed" not in str(trial.plan("off"))


@pytest.mark.parametrize("setting", ["off", "mirror", SMALLEST])
def test_the_chart_draws_the_live_bytes(run, setting):
    plan = model(run).plan(setting)
    live = plan.live_bytes
    assert len(live) == len(plan.instructions)
    assert kept_bytes(plan) <= max(live) == plan.lower_bound_bytes <= plan.peak_bytes
    assert 1 <= plan.threads <= run.threads
    _, (*rows, phases, _) = section(plan, "Memory over time")
    bars, phases = [row.split("|")[1] for row in rows], phases.strip()
    assert len(phases) == len(live)
    for column, size in enumerate(live):
        height = sum(bar[column : column + 1] == "#" for bar in bars)
        assert height == pytest.approx(len(bars) * size / max(live), abs=0.51)
    assert phases[0] == "f" and "b" in phases and ("r" in phases) == (setting != "off")


def test_a_long_plan_is_drawn_narrow_with_its_peak():
    y = tower(static.data("x", [64, 8]), 40)
    plan = Trial(Runner(fused=False), gradients(y.sum()), x=noise(64, 8)).plan("off")
    _, lines = section(plan, "Memory over time")
    assert len(plan.instructions) > 200 and max(map(len, lines)) <= 100 and "#" in lines[0]


def test_a_plan_without_instructions():
    plan = Runner(memory=0).explain()
    assert (plan.kept, plan.recomputed, plan.live_bytes, plan.peak_bytes) == ([], [], [], 0)
    assert "Memory over time" not in str(plan)


def test_in_a_loop_bytes_count_all_steps(run):
    x, w = static.data("x", [30, 8, 16]), weight(16, 16)
    _, last = scan(lambda h, row: paddle.sin(F.gelu(h @ w) + row), x, x[0])
    plan = Trial(run, gradients(last.sum()), x=noise(30, 8, 16)).plan("mirror")
    sizes = {a.op.type: a.bytes for a in plan.kept + plan.recomputed}
    assert sizes["matmul"] == sizes["gelu"] == 30 * 8 * 16 * 4


def test_what_never_reaches_memory_is_not_listed_as_kept(either):
    """Fusion can compute a gradient in the tile program that computes its forward value."""
    x, w = static.data("x", [1024, 64]), weight(64)
    for _ in range(8):
        x = paddle.sin(x * w)
    plan = Trial(either, gradients(x.sum()), x=noise(1024, 64)).plan("off")
    assert kept_bytes(plan) <= plan.peak_bytes
