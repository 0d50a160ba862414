"""Turns a model of `tools/measure models` into a training step of either framework."""

from typing import Any

from measuring.ordinary import image_models, method_models, sequence_models, set_models
from measuring.ordinary.model_kit import RATE, OarlockKit, TorchKit
from measuring.ordinary.op_sides import Step

MODELS = sequence_models.MODELS + image_models.MODELS + set_models.MODELS + method_models.MODELS


def oarlock_step(index: int) -> Step:
    kit = OarlockKit()
    static = kit.p.static
    program, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(program, startup):
        loss = MODELS[index](kit)()
        kit.p.optimizer.Adam(RATE).minimize(loss)
    executor.run(startup)
    return lambda: executor.run(program, kit.feed, [loss])


def torch_step(index: int) -> Step:
    kit = TorchKit()
    compute = MODELS[index](kit)
    optimizer = kit.p.optim.Adam(kit.parameters, RATE, fused=True)

    def step() -> list[Any]:
        optimizer.zero_grad()
        loss = compute()
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step
