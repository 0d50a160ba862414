"""Continues a text with a Hugging Face language model, such as GPT-2 or SmolLM2, from ONNX.

The model must be exported with a key-value cache, as Optimum does. The first run reads the whole
prompt. Each later one reads one token, with the keys and values that the run before it returned.
"""

import argparse
import itertools
import json
import math
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock import inference
from oarlock.examples._command import launch, make_parser, whole_number
from oarlock.examples._extras import require_extra
from oarlock.examples._sentences import Tokenizer, read_tokenizer

Array: TypeAlias = NDArray[Any]

# Where Optimum and the Hub's repositories put the model, in order of preference.
MODEL_FILES = ("model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx")
PAST, PRESENT = "past_key_values.", "present."
# The inputs that a model may have beside its cache.
KNOWN_INPUTS = ("input_ids", "attention_mask", "position_ids", "use_cache_branch")
HOW_TO_EXPORT = "export it with: optimum-cli export onnx --task text-generation-with-past"


class Decoder:
    """A model, and the cache of the one text that it has read so far."""

    def __init__(self, file: Path, threads: int = 0) -> None:
        config = inference.Config(file)
        config.set_cpu_math_library_num_threads(threads)
        self.predictor = inference.create_predictor(config)
        self.inputs = self.predictor.get_input_names()
        self.outputs = self.predictor.get_output_names()
        shapes = {name: self.predictor.get_input_handle(name).shape() for name in self.inputs}
        if reason := _why_unusable(shapes, self.outputs):
            raise ValueError(f"cannot generate with {file}: {reason}")
        # Some exports fix the number of new tokens at 1, and so read a prompt token by token.
        self.reads_one_token = shapes["input_ids"][1] == 1
        self.length = 0
        self.cache: dict[str, Array] = {
            name: np.zeros((1, shape[1], 0, shape[3]), "float32")
            for name, shape in shapes.items()
            if name.startswith(PAST)
        }

    def read(self, tokens: Sequence[int]) -> Array:
        """Appends the tokens to the text, and returns the logits of the next one."""
        if self.reads_one_token:
            for token in tokens[:-1]:
                self._run([token])
            tokens = tokens[-1:]
        return self._run(tokens)

    def _run(self, tokens: Sequence[int]) -> Array:
        end = self.length + len(tokens)
        feed = self.cache | {
            "input_ids": np.array([tokens], "int64"),
            "attention_mask": np.ones((1, end), "int64"),
            "position_ids": np.arange(self.length, end, dtype="int64")[None],
            # A merged decoder has one branch for the prompt, and one that reads the cache.
            "use_cache_branch": np.array([self.length > 0]),
        }
        arrays = self.predictor.run([feed[name] for name in self.inputs])
        results = dict(zip(self.outputs, arrays, strict=True))
        self.cache = {name: results[name.replace(PAST, PRESENT)] for name in self.cache}
        self.length = end
        logits: Array = results["logits"][0, -1]
        return logits


def _why_unusable(inputs: dict[str, list[int]], outputs: Collection[str]) -> str | None:
    """Says what keeps Decoder from driving a model whose inputs have these declared shapes."""
    cache = [name for name in inputs if name.startswith(PAST)]
    if "input_ids" not in inputs or "logits" not in outputs:
        return "a language model takes 'input_ids' and gives 'logits', and this does not"
    if unknown := [name for name in inputs if name not in (*KNOWN_INPUTS, *cache)]:
        return f"it takes '{unknown[0]}', which is no input of a decoder-only model from Optimum"
    if not cache:
        return f"it takes no key-value cache; {HOW_TO_EXPORT}"
    if len(inputs["input_ids"]) != 2 or max(inputs["input_ids"]) > 1:
        return f"'input_ids' must be [batch, tokens] with free sizes, not {inputs['input_ids']}"
    for name in cache:
        shape, output = inputs[name], name.replace(PAST, PRESENT)
        if len(shape) != 4 or shape[0] > 1 or shape[2] != -1 or -1 in (shape[1], shape[3]):
            return (
                f"'{name}' must be [batch, heads, length, width], with the heads and the width "
                f"declared and the other sizes free, not {shape}"
            )
        if output not in outputs:
            return f"it takes '{name}', but does not give '{output}'"
    return None


def find_model(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"there is no file or folder {path}")
    if not path.is_dir():
        return path
    for folder, name in itertools.product((path, path / "onnx"), MODEL_FILES):
        if (folder / name).is_file():
            return folder / name
    raise ValueError(f"{path} has none of {', '.join(MODEL_FILES)}; name the model's file")


def find_beside(model: Path, name: str) -> Path | None:
    """Looks in the model's folder, and above it if that is `onnx`, as in the Hub's repositories."""
    folder = model.absolute().parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    return next((each / name for each in folders if (each / name).is_file()), None)


def load_tokenizer(model: Path) -> Tokenizer:
    if not (file := find_beside(model, "tokenizer.json")):
        raise ValueError(f"there is no tokenizer.json beside {model}")
    return read_tokenizer(file)


class Limits(NamedTuple):
    end_tokens: Collection[int] = ()
    context: float = math.inf  # The most tokens that a text may have, with its prompt.


def load_limits(model: Path) -> Limits:
    """From config.json and generation_config.json. What they do not give is not limited."""
    settings: dict[str, Any] = {}
    for name in ("config.json", "generation_config.json"):
        if file := find_beside(model, name):
            try:
                found = dict(json.loads(file.read_bytes()))
            except (TypeError, ValueError) as error:
                raise ValueError(f"cannot read {file}: {error}") from None
            settings |= {key: value for key, value in found.items() if value is not None}
    if not settings:
        print("Without config.json, the end token and the context are unknown.", file=sys.stderr)
    ends = settings.get("eos_token_id", [])
    context = settings.get("max_position_embeddings") or settings.get("n_positions") or math.inf
    return Limits(ends if isinstance(ends, list) else [ends], context)


def choose(logits: Array, temperature: float, top_k: int, generator: np.random.Generator) -> int:
    """Draws one of the `top_k` likeliest tokens, or of all for 0. Temperature 0 takes the best."""
    if temperature == 0:
        return int(logits.argmax())
    tokens = np.arange(len(logits))
    if 0 < top_k < len(logits):
        tokens = np.sort(np.argpartition(logits, -top_k)[-top_k:])
    # The largest logit after Gumbel noise is a draw from the softmax.
    return int(tokens[np.argmax(logits[tokens] + temperature * generator.gumbel(size=len(tokens)))])


def generate(
    decoder: Decoder, prompt: Sequence[int], pick: Callable[[Array], int], limits: Limits
) -> Iterator[int]:
    """Yields tokens until the context is full or an end token is picked, which is left out."""
    unread = prompt
    while decoder.length + len(unread) < limits.context:
        token = pick(decoder.read(unread))
        if token in limits.end_tokens:
            return
        yield token
        unread = [token]


class TextStream:
    """Turns tokens into text as they come.

    A token may hold part of a character, and its leading space may depend on the token before it.
    So new tokens are decoded after the last ones that gave text, and wait for a whole character.
    """

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        self.tokenizer = tokenizer
        self.shown = list(prompt)
        self.waiting: list[int] = []

    def add(self, token: int) -> str:
        self.waiting.append(token)
        text = self.rest()
        if not text or text.endswith("\N{REPLACEMENT CHARACTER}"):
            return ""
        self.shown, self.waiting = self.waiting, []
        return text

    def rest(self) -> str:
        """The text that `add` has not returned yet."""
        text: str = self.tokenizer.decode(self.shown + self.waiting)
        return text[len(self.tokenizer.decode(self.shown)) :]


def report(arrivals: Sequence[float], prompt_length: int) -> str:
    """`arrivals` has the seconds from the start of the first run to each new token."""
    if not arrivals:
        return "no new tokens"
    line = f"prompt: {prompt_length} tokens in {arrivals[0]:.2f} s; new tokens: {len(arrivals)}"
    if len(arrivals) == 1:
        return line
    return f"{line}, at {(len(arrivals) - 1) / (arrivals[-1] - arrivals[0]):.1f} tokens a second"


def run(args: argparse.Namespace) -> None:
    require_extra("tokenizers", "generating text")
    file = find_model(args.model)
    tokenizer, limits = load_tokenizer(file), load_limits(file)
    try:
        args.prompt.encode()
    except UnicodeEncodeError:
        raise ValueError("the prompt is not text in the terminal's encoding") from None
    prompt = [int(token) for token in tokenizer.encode(args.prompt).ids]
    if not prompt:
        raise ValueError("the prompt is empty")
    if len(prompt) >= limits.context:
        raise ValueError(
            f"the prompt has {len(prompt)} tokens, which fill the context of {limits.context}"
        )
    decoder, text = Decoder(file, args.threads), TextStream(tokenizer, prompt)
    generator = np.random.default_rng(args.seed)
    pick = partial(choose, temperature=args.temperature, top_k=args.top_k, generator=generator)

    print(args.prompt, end="", flush=True)
    start, arrivals = time.perf_counter(), []
    for token in itertools.islice(generate(decoder, prompt, pick, limits), args.tokens):
        arrivals.append(time.perf_counter() - start)
        print(text.add(token), end="", flush=True)
    print(text.rest(), flush=True)
    print(report(arrivals, len(prompt)), file=sys.stderr)


def temperature(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"it must be a number from 0 up, not {text}")
    return float(text)


if __name__ == "__main__":
    parser = make_parser("generate", __doc__, picture=False, tokens=100)
    add, count = parser.add_argument, whole_number(0)
    add("model", type=Path, help="an .onnx file or its folder, with tokenizer.json and config.json")
    add("prompt", help="the text to continue")
    add("--temperature", type=temperature, default=0.8, help="0 is greedy; default: 0.8")
    add("--top-k", type=count, default=40, help="tokens to draw from, or 0 for all; default: 40")
    add("--threads", type=count, default=0, help="default: 0, which is one for each core")
    launch(parser, run)
