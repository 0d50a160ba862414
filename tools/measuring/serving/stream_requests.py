"""The streams of `tools/measure streams`: for each, a model and its seeded requests.

A stream's first request is the warm-up, whose shape no other has. The detector's is an exception,
since its input has one shape. A request may hold inputs that the model does not take.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Request: TypeAlias = dict[str, NDArray[Any]]

DETECTOR_SIZE = 256
PROMPT_LENGTH = 24
NEW_TOKENS = 100
# These ids are whole words or pieces of words in the vocabulary of every model here.
_WORDS = (2_000, 30_000)
# Piper amplifies rounding: on this stream, OpenVINO and ONNX Runtime are 5e-4 apart.
_AUDIO_TOLERANCE = 5e-3
# Where activations are rounded to 8 bits, a difference in a last bit moves some by a whole step.
_INT8_TOLERANCE = 1e-1
# Kokoro sums a pitch into a phase, takes the angles of tiny numbers, and rounds durations.
_KOKORO_CUTS = ("Sin", "STFT", "Round", "DynamicQuantizeLinear", "DynamicQuantizeLSTM")


def _padded_batch(rng: np.random.Generator, rows: int, length: int) -> Request:
    """The first row fills the batch, and the others are at least half as long."""
    lengths = np.append(length, rng.integers(length // 2, length + 1, rows - 1))
    mask = (np.arange(length) < lengths[:, None]).astype("int64")
    ids = rng.integers(*_WORDS, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _sentences(rng: np.random.Generator) -> list[Request]:
    return [_padded_batch(rng, 1, length) for length in [4, *rng.permutation(range(5, 129))]]


def _few_sentences(rng: np.random.Generator) -> list[Request]:
    return [_padded_batch(rng, 1, length) for length in [4, *rng.permutation(range(8, 73, 5))]]


def _batches(rng: np.random.Generator) -> list[Request]:
    lengths = rng.choice(range(8, 65), 16, replace=False)
    shapes = [(2, 4), *((int(rng.integers(2, 9)), length) for length in lengths)]
    return [_padded_batch(rng, *shape) for shape in shapes]


def _tokens(layers: int, heads: int, rng: np.random.Generator) -> list[Request]:
    """A prompt has an empty cache. A token has none, and gets that of the request before it."""
    empty = {
        f"past_key_values.{layer}.{kind}": np.zeros((1, heads, 0, 64), "float32")
        for layer in range(layers)
        for kind in ("key", "value")
    }

    def request(start: int, count: int) -> Request:
        return {
            "input_ids": rng.integers(*_WORDS, (1, count)),
            "attention_mask": np.ones((1, start + count), "int64"),
            "position_ids": np.arange(start, start + count)[None],
        } | ({} if start else empty)

    tokens = [request(PROMPT_LENGTH + done, 1) for done in range(NEW_TOKENS)]
    return [request(0, 4), request(0, PROMPT_LENGTH), *tokens]


def _phonemes(rng: np.random.Generator) -> list[Request]:
    def request(count: int) -> Request:
        # For Piper, 1 starts a text, 2 ends it, 0 parts its phonemes, and 14 to 38 are a to z.
        ids = np.zeros((1, 2 * count + 3), "int64")
        ids[0, ::2] = [1, *rng.integers(14, 39, count), 2]
        # The first and the last scale are of noise, without which all engines give the same audio.
        scales = np.array([0, 1, 0], "float32")
        return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}

    return [request(count) for count in [4, *rng.permutation(range(8, 32, 2))]]


def _phrases(rng: np.random.Generator) -> list[Request]:
    # A voice is a file of style vectors. Noise of their size serves as well.
    style = 0.1 * rng.standard_normal((1, 256), "float32")

    def request(count: int) -> Request:
        # For Kokoro, 0 starts and ends a text, and 43 to 68 are a to z.
        ids = np.array([[0, *rng.integers(43, 69, count), 0]])
        return {"input_ids": ids, "style": style, "speed": np.ones(1, "float32")}

    return [request(count) for count in (2, 12, 6)]


def picture(rng: np.random.Generator, height: int, width: int) -> NDArray[np.float32]:
    """A batch of one image, of coloured rectangles on a noisy background."""
    image = 0.1 * rng.standard_normal((1, 3, height, width), "float32")
    for _ in range(rng.integers(4, 20)):
        (top, bottom), (left, right) = (np.sort(rng.integers(n, size=2)) for n in (height, width))
        image[0, :, top:bottom, left:right] += rng.uniform(-1, 1, (3, 1, 1))
    return image


def _scenes(rng: np.random.Generator) -> list[Request]:
    return [{"image": picture(rng, DETECTOR_SIZE, DETECTOR_SIZE)} for _ in range(1 + 12)]


def _images(rng: np.random.Generator) -> list[Request]:
    sizes = [(96, 96), *rng.choice(range(128, 321), (16, 2), replace=False)]
    return [{"image": picture(rng, height, width)} for height, width in sizes]


class Stream(NamedTuple):
    title: str
    model: str  # Its name in onnx_models.WRITERS.
    draw: Callable[[np.random.Generator], list[Request]]
    tolerance: float = 1e-4  # Of an output's largest element.
    gguf: str = ""  # The name in onnx_models.WRITERS of the same model for llama.cpp.
    cuts: tuple[str, ...] = ()  # With these, outputs are compared as segments.py does.

    def requests(self) -> list[Request]:
        return self.draw(np.random.default_rng(0))


STREAMS = {
    "minilm": Stream("MiniLM, sentences", "minilm", _sentences),
    "minilm_batches": Stream("MiniLM, batches", "minilm", _batches),
    "distilgpt2": Stream("DistilGPT-2, tokens", "distilgpt2_with_cache", partial(_tokens, 6, 12)),
    "smollm2": Stream("SmolLM2-135M, tokens", "smollm2_with_cache", partial(_tokens, 30, 3)),
    "piper": Stream("Piper, speech", "piper", _phonemes, _AUDIO_TOLERANCE),
    "detector": Stream("Detector, boxes", "detector", _scenes),
    "resnet18": Stream("ResNet-18, image sizes", "resnet18", _images),
    "mobilenet": Stream("MobileNetV1, image sizes", "mobilenet", _images),
    "bert_optimized": Stream("BERT optimised, sentences", "bert_optimized", _few_sentences),
    "kokoro": Stream("Kokoro, speech", "kokoro", _phrases, _AUDIO_TOLERANCE, cuts=_KOKORO_CUTS),
    "minilm_int8": Stream("MiniLM int8, sentences", "minilm_int8", _sentences, _INT8_TOLERANCE),
    "kokoro_int8": Stream(
        "Kokoro int8, speech", "kokoro_int8", _phrases, _INT8_TOLERANCE, cuts=_KOKORO_CUTS
    ),
    "resnet50_int8": Stream(
        "ResNet-50 int8, image sizes", "resnet50_int8", _images, _INT8_TOLERANCE
    ),
    "mobilenet_int8": Stream(
        "MobileNetV1 int8, image sizes", "mobilenet_int8", _images, _INT8_TOLERANCE
    ),
    "mobilenet_v2_int8": Stream(
        "MobileNetV2 int8, image sizes", "mobilenet_v2_int8", _images, _INT8_TOLERANCE
    ),
    "smollm2_int4": Stream(
        "SmolLM2-135M 4-bit, tokens",
        "smollm2_int4",
        partial(_tokens, 30, 3),
        _INT8_TOLERANCE,
        "smollm2_q4_0",
    ),
}
