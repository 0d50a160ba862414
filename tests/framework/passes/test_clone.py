"""Program.clone."""

import oarlock as paddle
from framework.language_model import LanguageModel, batch
from oarlock import static
from support import assert_close, assert_same_bytes, state


def test_t1_a_test_clone_is_the_same_before_and_after_minimize(run):
    model = LanguageModel()
    early = model.program.clone(for_test=True)
    late = model.minimize().program.clone(for_test=True)
    run.startup()
    model.train(run, range(2))
    before = state()
    results = [run([model.logits, model.loss], p, **batch(0)) for p in (early, late, late)]
    assert_same_bytes(results[1], results[0])
    assert_same_bytes(results[2], results[0])
    assert_same_bytes(state(), before)
    assert {op.role for block in late.blocks for op in block.ops} == {"forward"}


def test_t1_dropout_is_off_in_step_blocks_too(run):
    rnn = static.nn.StaticRNN(steps=2)
    with rnn.step():
        rnn.step_output(paddle.nn.functional.dropout(paddle.ones([50])))
    test = static.default_main_program().clone(for_test=True)
    assert_close(run([rnn()], test), [[[1] * 50] * 2], 0)


def test_t1_test_runs_change_no_later_mask(run):
    model = LanguageModel().minimize()
    drawn = paddle.rand([4])
    test = model.program.clone(for_test=True)
    run.startup()
    paddle.seed(3)
    first = state()
    expected = model.train(run, range(3))
    for name, value in first.items():
        static.global_scope().var(name).set(value)
    paddle.seed(3)
    losses = []
    for step in range(3):
        run([model.loss, drawn], test, **batch(9))
        losses += model.train(run, [step])
    assert_same_bytes(losses, expected)


def test_a_clone_trains_as_its_original(run):
    model = LanguageModel().minimize()

    def train(program):
        paddle.seed(1)
        run.startup()
        return model.train(run, range(3), program)

    assert_same_bytes(train(model.program.clone()), train(model.program))


def test_a_clone_and_its_original_grow_apart(run):
    y = static.data("x", []) * 2
    copy = static.default_main_program().clone()
    paddle.increment(y, 1)
    paddle.increment(copy.global_block().var(y.name), 10)
    assert run([y], x=1) + run([y], copy, x=1) == [3, 12]
