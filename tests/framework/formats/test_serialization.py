"""Programs as text and as bytes."""

import pickle
import random
import re

import pytest

import oarlock as paddle
from executor.random.random_program import RandomProgram
from framework.language_model import LanguageModel
from oarlock import static
from support import Runner, assert_same_bytes, seeded_scope, state


def round_trip(program):
    return static.Program.parse_from_string(program.serialize_to_string())


def test_a_program_prints_its_variables_ops_blocks_and_lines():
    text = str(LanguageModel().minimize().program)
    for pattern in [
        r"\n  data ids: int64\[-1, -1\]\n",
        r"\n  parameter table: float32\[11, 8\]\n",
        r"= recurrent\(.*\) block 1 \(.*\) \{\n",
        r"= recurrent_grad\(.*\) block 2 ",
        r"\n    \S+: float32\[-1, 16\] = concat\(.*axis=1\)\n",
        r"\n    yield ",
        r"# backward of language_model.py:\d+: joined = ",
    ]:
        assert re.search(pattern, text), pattern


def test_a_parsed_program_trains_as_its_original(run):
    model = LanguageModel().minimize()

    def train(main, startup):
        with static.scope_guard(seeded_scope()):
            run([], startup)
            return model.train(run, range(3), main) + list(state().values())

    programs = [model.program, static.default_startup_program()]
    assert_same_bytes(train(*map(round_trip, programs)), train(*programs))


def test_a_parsed_program_can_be_differentiated(run):
    model = LanguageModel()
    parsed = pickle.loads(pickle.dumps(model.program))

    def gradients(program):
        pairs = static.append_backward(program.global_block().var(model.loss.name))
        paddle.seed(0)
        run.startup()
        return run([dw for _, dw in pairs], program, ids=[[1, 2]] * 3, labels=[[3, 4]] * 3)

    assert_same_bytes(gradients(parsed), gradients(model.program))


@pytest.mark.parametrize("seed", range(30))
def test_a_random_program_survives(seed):
    program = RandomProgram(seed)
    parsed = round_trip(program.main)
    assert str(parsed) == str(program.main)
    assert parsed.serialize_to_string() == program.main.serialize_to_string()
    run = Runner()

    def results(main):
        paddle.seed(0)
        run([], program.startup)
        for name, value in program.first_values.items():
            static.global_scope().var(name).set(value)
        return run([program.loss, *program.gradients.values()], main, **program.feed)

    expected = results(program.main)
    assert_same_bytes(results(parsed), expected)
    assert_same_bytes(results(program.main.clone()), expected)


def test_damaged_bytes_are_an_error_or_a_program():
    data = LanguageModel().minimize().program.serialize_to_string()
    rng, refused = random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            static.Program.parse_from_string(damaged).clone(for_test=True).serialize_to_string()
        except (ValueError, TypeError, NotImplementedError):
            refused += 1
    assert refused > 40
    for bad in (b"", b"not a program", data[: len(data) // 2]):
        with pytest.raises(ValueError):
            static.Program.parse_from_string(bad)
