"""What is recomputed runs as late as it can, under both schedulers."""

import pytest

import oarlock as paddle
import oarlock.nn.functional as F
from executor.compiler.recompute.trial import SMALLEST, Trial, gradients, scan, tower, weight
from oarlock import static
from support import Runner, noise

LAYERS = 6


def roles(instruction):
    return {op.role for op in instruction.ops}


def backward_block(run, setting, in_a_loop):
    x = static.data("x", [3, 512, 32])
    if in_a_loop:
        y = scan(lambda h, row: tower(h + row, LAYERS, F.gelu), x, x[0])[1]
        x.stop_gradient = False
        fetches = static.gradients(y.sum(), x)
    else:
        fetches = gradients(tower(x[0], LAYERS, F.gelu).sum())
    instructions = Trial(run, fetches, x=noise(3, 512, 32)).plan(setting).instructions
    return [i for i in instructions if i.body][-1].body if in_a_loop else instructions


def ancestors(instructions):
    found = []
    for instruction in instructions:
        found.append({*instruction.depends_on}.union(*(found[n] for n in instruction.depends_on)))
    return found


PLACES = [("mirror", False), ("echo", False), (SMALLEST, False), ("mirror", True), ("echo", True)]


@pytest.mark.parametrize(("setting", "in_a_loop"), PLACES)
def test_the_next_backward_instruction_needs_it(setting, in_a_loop):
    instructions = backward_block(Runner(fused=False, sequential=True), setting, in_a_loop)
    needed, count = set(), 0
    for instruction in reversed(instructions):
        if roles(instruction) == {"recompute"}:
            assert needed & set(instruction.outputs), instruction
            needed |= set(instruction.inputs)
            count += 1
        else:
            needed = set(instruction.inputs)
    assert count >= LAYERS


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize(("setting", "in_a_loop"), PLACES)
def test_dependencies_hold_it_back(fused, setting, in_a_loop):
    """Its data are ready when forward ends, but it waits for the gradient of the layer above."""
    instructions = backward_block(Runner(fused=fused), setting, in_a_loop)
    before, latest, waits = ancestors(instructions), None, set()
    for n, instruction in enumerate(instructions):
        if "recompute" in roles(instruction) and latest is not None:
            assert latest in before[n], (n, instruction)
            waits.add(latest)
        if "backward" in roles(instruction):
            latest = n
    assert len(waits) >= (2 if setting == SMALLEST else LAYERS - 2)


def test_layers_are_recomputed_from_the_last_to_the_first(run):
    instructions = backward_block(run, "mirror", in_a_loop=False)
    ids = [op.id for i in instructions for op in i.ops if op.role == "recompute"]
    assert ids == sorted(ids, reverse=True) and len(set(ids)) == LAYERS


def test_no_pass_merges_it_back_into_forward(run):
    """The copy has the inputs and attributes of the original, and lies next to it."""
    z = static.data("x", [512, 32]) @ weight(32, 32)
    with static.force_mirroring(True):
        y = paddle.exp(z)
    loss = (y @ weight(32, 32, seed=1)).sum()
    plan = Trial(run, gradients(loss), x=noise(512, 32)).plan("off")
    found = [
        (n, op.role) for n, i in enumerate(plan.instructions) for op in i.ops if op.type == "exp"
    ]
    (first, role), (second, again) = found
    assert (role, again) == ("forward", "recompute") and first + 1 < second
    made = set(plan.instructions[first].outputs) - {z.name}
    assert not any(made & set(i.inputs) for i in plan.instructions[second:])
