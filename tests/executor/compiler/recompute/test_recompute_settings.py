"""BuildStrategy.recompute and memory_budget, and the flags that give the default."""

import numpy as np
import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import gradients, tower, types
from oarlock import static
from support import executor, noise, python


def test_a_budget_means_auto_while_it_is_set():
    strategy = static.BuildStrategy()
    assert (strategy.recompute, strategy.memory_budget) == ("off", None)
    strategy.recompute = "mirror"
    for size in (0, 2**40, np.int32(7), 1e9):
        strategy.memory_budget = size
        assert (strategy.recompute, strategy.memory_budget) == ("auto", size)
        assert type(strategy.memory_budget) is int
    strategy.memory_budget = None
    assert strategy.recompute == "mirror"


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        *[("recompute", value, ValueError) for value in ("", "Echo", "on")],
        *[("recompute", value, TypeError) for value in (True, None, 2, b"echo")],
        *[("memory_budget", value, ValueError) for value in (-1, 2**63, np.nan, np.inf)],
        *[("memory_budget", value, TypeError) for value in (True, "1GB", [1])],
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(name, value, kind):
    strategy = static.BuildStrategy()
    strategy.recompute = "echo"
    with pytest.raises(kind, match=name) as error:
        setattr(strategy, name, value)
    assert name != "recompute" or all(p in str(error.value) for p in ("mirror", "echo", "auto"))
    assert (strategy.recompute, strategy.memory_budget) == ("echo", None)


def explainer():
    """A function that explains a step in which there is something to save."""
    fetches = gradients(tower(static.data("x", [256, 32]), 4, F.gelu).sum())
    return lambda program: executor(1).explain(program, {"x": noise(256, 32)}, fetches)


@pytest.mark.parametrize(
    ("mirror", "echo", "policy"),
    [(False, False, "off"), (True, False, "mirror"), (False, True, "echo"), (True, True, "echo")],
)
def test_the_flags_give_the_default(mirror, echo, policy):
    explain, program = explainer(), static.default_main_program()
    explicit, off = static.BuildStrategy(), static.BuildStrategy()
    explicit.recompute = policy
    expected = str(explain(static.CompiledProgram(program, explicit)))
    assert explain(program).recomputed == []
    paddle.set_flags({"FLAGS_backward_do_mirror": mirror, "FLAGS_memory_opt": echo})
    assert static.BuildStrategy().recompute == policy
    assert str(explain(program)) == str(explain(static.CompiledProgram(program))) == expected
    off.recompute = "off"
    assert explain(static.CompiledProgram(program, off)).recomputed == []


def test_the_flags_come_from_the_environment():
    script = """
        import oarlock as paddle
        print(paddle.static.BuildStrategy().recompute)
        paddle.set_flags({"FLAGS_memory_opt": False})
        print(paddle.static.BuildStrategy().recompute)
    """
    assert python(script, FLAGS_backward_do_mirror="1", FLAGS_memory_opt="true") == "echo\nmirror"


def test_each_value_of_a_strategy_has_its_own_plan():
    explain, strategy = explainer(), static.BuildStrategy()

    def plan(**values):
        for name, value in values.items():
            setattr(strategy, name, value)
        return explain(static.CompiledProgram(static.default_main_program(), strategy))

    off = plan()
    assert "gelu" in types(plan(recompute="echo").recomputed)
    assert plan(memory_budget=2**63 - 1).recomputed == []
    assert plan(memory_budget=off.peak_bytes - 1).peak_bytes < off.peak_bytes
    assert str(plan(memory_budget=None, recompute="off")) == str(off)
