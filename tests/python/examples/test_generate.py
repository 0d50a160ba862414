import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from measuring.common.environment import ROOT, TOOLS, installed_version
from oarlock.examples import generate
from oarlock.examples.generate import Decoder, Limits
from operators.interchange.onnx.importing.graphs import parse

PEERS_PYTHON = ROOT / ".venv-peers/bin/python"

# A model whose next token is the sum of all its tokens, modulo 8. Its cache holds the tokens.
SUMMING = """g (int64[B, {new}] input_ids, float[{past}] "past_key_values.0.key"{more})
        => (float[B, 1, 8] logits, float[B, 1, T, 1] "present.0.key") {{
    numbers = Cast<to = 1>(input_ids)
    new = Unsqueeze(numbers, axes)
    "present.0.key" = {present}
    total = ReduceSum<keepdims = 0>("present.0.key", last)
    whole = Cast<to = 7>(total)
    sum = ReduceSum<keepdims = 0>(whole, last)
    token = Mod(sum, eight)
    logits = Gather(scores, token)
}}"""
APPEND = 'Concat<axis = 2>("past_key_values.0.key", new)'
MERGED = f"""If(use_cache_branch) <
    then_branch = t () => (float[B, 1, T, 1] both) {{ both = {APPEND} }},
    else_branch = e () => (float[B, 1, T, 1] only) {{ only = Identity(new) }}>"""

# In the alphabet of a byte-level tokenizer, the last two are the bytes of "é".
VOCABULARY = ["a", "b", "c", "d", "e", "f", "\xc3", "\xa9"]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": BYTE_LEVEL,
    "decoder": BYTE_LEVEL,
    "model": {"type": "BPE", "vocab": {x: i for i, x in enumerate(VOCABULARY)}, "merges": []},
}


def summing(file, new="N", past="B, 1, P, 1", more="", present=APPEND):
    text = SUMMING.format(new=new, past=past, more=more, present=present)
    scores = 3 * np.eye(8, dtype="float32")
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(text, axes=[1, 3], last=[-1], eight=8, scores=scores), file)
    return file


def repository(folder, **config):
    """A folder as on the Hub, with the model one level below the tokenizer."""
    summing(folder / "onnx/model.onnx")
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "config.json").write_text(json.dumps({"model_type": "summing"} | config))
    return folder


def greedy(file, prompt, count, **limits):
    tokens = generate.generate(Decoder(file, 1), prompt, np.argmax, Limits(**limits))
    return list(itertools.islice(tokens, count))


def test_greedy_tokens_are_those_of_transformers(tmp_path):
    if not PEERS_PYTHON.exists() or not installed_version(PEERS_PYTHON, "torch"):
        pytest.skip("run tools/setup_peers first")
    script = [PEERS_PYTHON, Path(__file__).with_name("generate_in_torch.py"), tmp_path]
    environment = os.environ | {"PYTHONPATH": str(TOOLS)}
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for name in ("gpt2", "gpt2_without_positions", "llama"):
        prompt, expected = json.loads((tmp_path / f"{name}.json").read_text())
        assert len(set(expected)) > 5
        assert greedy(tmp_path / f"{name}.onnx", prompt, len(expected)) == expected, name


@pytest.mark.parametrize(
    "layout",
    [{}, {"new": "1"}, {"more": ", bool[1] use_cache_branch", "present": MERGED}],
    ids=["plain", "one token at a time", "merged"],
)
def test_each_layout_keeps_the_whole_text(tmp_path, layout):
    assert greedy(summing(tmp_path / "model.onnx", **layout), [1, 2], 4) == [3, 6, 4, 0]


def test_it_stops_at_an_end_token_and_at_the_context(tmp_path):
    file = summing(tmp_path / "model.onnx")
    assert greedy(file, [1, 2], 9, end_tokens=[7, 4]) == [3, 6]
    assert greedy(file, [1, 2], 9, context=5) == [3, 6, 4]


def test_the_limits_come_from_the_folder(tmp_path):
    file = generate.find_model(repository(tmp_path, eos_token_id=2, n_positions=9))
    assert generate.load_limits(file) == ([2], 9)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [3, 4]}')
    assert generate.load_limits(file) == ([3, 4], 9)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"more": ", float[B, S, 4] encoder_hidden_states"}, "it takes 'encoder_hidden_states'"),
        ({"past": "B, H, P, 1"}, "with the heads and the width declared"),
        ({"past": "B, 1, 16, 1"}, r"not \[-1, 1, 16, 1\]"),
        ({"new": "16"}, "'input_ids' must be"),
        ({"more": ', float[B, 1, P, 1] "past_key_values.0.value"'}, "not give 'present.0.value'"),
    ],
)
def test_a_model_that_cannot_be_driven_is_refused(tmp_path, layout, message):
    with pytest.raises(ValueError, match=f"cannot generate with .*{message}"):
        Decoder(summing(tmp_path / "model.onnx", **layout))


@pytest.mark.parametrize(
    ("output", "message"), [("logits", "text-generation-with-past"), ("y", "gives 'logits'")]
)
def test_a_model_without_a_cache_is_refused(tmp_path, output, message):
    text = f"g (int64[B, N] input_ids) => (int64[B, N] {output}) {{ {output} = Neg(input_ids) }}"
    onnx.save(parse(text), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=message):
        Decoder(tmp_path / "model.onnx")


def test_draws_follow_the_softmax_of_the_likeliest_tokens():
    logits, generator = np.log([0.1, 0.6, 0.05, 0.25]), np.random.default_rng(0)
    for temperature, top_k, weights in [
        (0, 0, [0, 1, 0, 0]),
        (1, 0, [0.1, 0.6, 0.05, 0.25]),
        (1, 9, [0.1, 0.6, 0.05, 0.25]),
        (0.5, 2, [0, 0.6**2, 0, 0.25**2]),
    ]:
        draws = [generate.choose(logits, temperature, top_k, generator) for _ in range(3000)]
        shares = np.bincount(draws, minlength=4) / len(draws)
        np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)


def test_a_character_of_two_tokens_is_shown_whole(tmp_path):
    tokenizer = generate.load_tokenizer(generate.find_model(repository(tmp_path)))
    text = generate.TextStream(tokenizer, [0])
    assert [text.add(token) for token in (1, 6, 7, 2, 6)] == ["b", "", "é", "c", ""]
    assert text.rest() == "\N{REPLACEMENT CHARACTER}"


def test_it_prints_the_text_and_its_speed(example):
    repository(Path("model"), eos_token_id=0)
    result = example.attempt("model", "ab", "--temperature", 0)
    assert (result.returncode, result.stdout) == (0, "abbce\n"), result.stderr
    assert "new tokens: 3, at " in result.stderr and "tokens a second" in result.stderr


def test_the_seed_decides_the_text(example):
    file = repository(Path("model")) / "onnx/model.onnx"
    first, same, other = (
        example.attempt(file, "ab", "--temperature", 3, "--tokens", 30, "--seed", seed).stdout
        for seed in (1, 1, 2)
    )
    assert first == same != other


def test_bad_input_gets_one_line(example):
    assert "there is no file or folder absent" in example.refusal("absent", "ab")
    assert "has none of model.onnx" in example.refusal(".", "ab")
    folder = repository(Path("model"), n_positions=3)
    assert "the prompt is empty" in example.refusal(folder, "")
    assert "fill the context of 3" in example.refusal(folder, "abc")
    for name in ("config.json", "tokenizer.json"):
        (folder / name).write_text("[1]")
        assert f"{name}: " in example.refusal(folder, "ab")
    (folder / "tokenizer.json").unlink()
    assert "there is no tokenizer.json" in example.refusal(folder, "ab")
