"""Test clones, and resuming from a checkpoint, with every kind of training state."""

import json

import oarlock as paddle
from oarlock import static
from python.optimizer.recipe import Recipe
from support import assert_same_bytes, noise, python, state


def test_a_test_clone_touches_no_training_state(run):
    recipe = Recipe()
    late = recipe.program.clone(for_test=True)
    run.startup()
    recipe.train(run, 3)
    before, feed = state(), {"x": noise(2, 6), "label": [0, 2]}
    early, *others = [run([recipe.loss], p, **feed) for p in (recipe.early_test, late, late)]
    for other in others:
        assert_same_bytes(other, early)
    assert_same_bytes(state(), before)
    assert {op.role for op in late.global_block().ops} == {"forward"}


def test_a_new_process_resumes_with_the_same_bytes(run, tmp_path):
    """The save falls in the middle of a pass, and between two accumulated batches."""
    recipe = Recipe()
    paddle.seed(5)
    run.startup()
    recipe.train(run, 10)
    expected = recipe.program.state_dict()

    with static.program_guard(static.Program(), static.Program()), paddle.utils.unique_name.guard():
        recipe = Recipe()
        paddle.seed(5)
        run.startup()
    recipe.train(run, 5)
    static.save(recipe.program, tmp_path / "half")
    script = """
        import json
        from support import *
        from python.optimizer.recipe import Recipe

        recipe = Recipe()
        static.load(recipe.program, sys.argv[1] + "/half")
        recipe.loader.set_state_dict(json.loads(sys.argv[3]))
        recipe.train(Runner(sys.argv[2] == "True", threads=3), 5)
        static.save(recipe.program, sys.argv[1] + "/whole")
    """
    python(script, tmp_path, run.fused, json.dumps(recipe.loader.state_dict()))
    assert_same_bytes(static.load_program_state(tmp_path / "whole"), expected)
