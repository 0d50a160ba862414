"""Reads the printed lines of a picture with two of PaddleOCR's models, through the predictor.

The detector marks the pixels that lie in text. Each patch of them is cut into words, and the
recogniser gives each column a distribution over characters. The lines must be level.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock import inference
from oarlock.examples._command import launch
from oarlock.examples._extras import require_extra
from oarlock.examples._text import read_text

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = Any  # Pillow's, which the package does not depend on.

# What the models were trained with. Both take blue, green and red, in that order.
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
DETECTOR_STRIDE, LONGEST_SIDE = 32, 960
TEXT_THRESHOLD, BOX_THRESHOLD, GROWTH = 0.3, 0.6, 1.8
WORD_GAP = 0.28  # Of a line's height.


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def open_image(path: Path) -> Image:
    """Upright, and on white where it is transparent."""
    require_extra("PIL.Image", "reading a picture")
    import PIL.Image
    import PIL.ImageOps

    image = PIL.ImageOps.exif_transpose(PIL.Image.open(path)).convert("RGBA")
    white = PIL.Image.new("RGBA", image.size, "white")
    return PIL.Image.alpha_composite(white, image).convert("RGB")


def predict(predictor: inference.Predictor, image: Image, mean: Any, deviation: Any) -> Array:
    pixels = (np.asarray(image, np.float32)[..., ::-1] / 255 - mean) / deviation
    result: Array = predictor.run([pixels.transpose(2, 0, 1)[None]])[0][0]
    return result


def patches(marked: Array) -> Iterator[Array]:
    """The rows and columns of each connected set of marked pixels."""
    unseen = set(map(tuple, np.argwhere(marked).tolist()))
    while unseen:
        patch = [unseen.pop()]
        for row, column in patch:  # It grows as it is read.
            near = {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            patch += near & unseen
            unseen -= near
        yield np.array(patch).T


def detect(detector: inference.Predictor, image: Image) -> Iterator[Box]:
    shrink = min(1, LONGEST_SIDE / max(image.size))
    size = [max(1, round(side * shrink / DETECTOR_STRIDE)) * DETECTOR_STRIDE for side in image.size]
    (scores,) = predict(detector, image.resize(size), MEAN, DEVIATION)
    for rows, columns in patches(scores > TEXT_THRESHOLD):
        width, height = np.ptp(columns) + 1, np.ptp(rows) + 1
        if min(width, height) < 3 or scores[rows, columns].mean() < BOX_THRESHOLD:
            continue
        # The detector marks only the core of a line.
        margin = GROWTH * width * height / (2 * (width + height))
        corner = np.array([columns.min(), rows.min()])
        corners = np.array([corner - margin, corner + margin + np.array([width, height])])
        yield Box(*np.clip(corners * image.size / size, 0, image.size).flat)


def in_lines(boxes: Iterator[Box]) -> list[list[Box]]:
    """From top to bottom, and each from left to right."""
    lines: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box.top + box.bottom):
        if lines and (box.top + box.bottom) / 2 < lines[-1][0].bottom:
            lines[-1].append(box)
        else:
            lines.append([box])
    return [sorted(line) for line in lines]


def words(image: Image, box: Box) -> Iterator[Box]:
    """Cut at the gaps in the ink, since a recogniser that was trained on signs misses spaces."""
    grey = np.asarray(image.crop(box).convert("L"), np.float32)
    ink = np.abs(grey - np.median(grey)).max(0)
    (inked,) = np.nonzero(ink > ink.max() / 2)
    (gaps,) = np.nonzero(np.diff(inked) > WORD_GAP * len(grey))
    cuts = [box.left, *(box.left + (inked[gaps] + inked[gaps + 1] + 1) / 2), box.right]
    for left, right in itertools.pairwise(cuts):
        yield box._replace(left=left, right=right)


def recognise(
    recogniser: inference.Predictor, image: Image, box: Box, height: int, alphabet: list[str]
) -> str:
    """The likeliest class of each column, without repeats and without the blank, which is 0."""
    width = max(height, round(height * (box.right - box.left) / (box.bottom - box.top)))
    scores = predict(recogniser, image.resize((width, height), box=box), 0.5, 0.5)
    characters = ["", *alphabet]
    if " " not in alphabet and len(characters) < scores.shape[1]:
        characters.append(" ")  # Some models have one more class for it.
    if len(characters) != scores.shape[1]:
        raise ValueError(
            f"the recogniser tells {scores.shape[1] - 1} characters apart, but the alphabet has "
            f"{len(alphabet)}"
        )
    classes = scores.argmax(1)
    return "".join(characters[k] for k in classes[np.diff(classes, prepend=0) != 0]).strip()


def read_alphabet(path: Path) -> list[str]:
    """A character on each line. The first line of nothing but spaces is the space."""
    alphabet: list[str] = []
    for line in filter(None, read_text(path).split("\n")):
        if (character := line.strip(" \t") or " ") != " " or " " not in alphabet:
            alphabet.append(character)
    return alphabet


def load(path: Path, on_onnxruntime: bool) -> inference.Predictor:
    config = inference.Config(path)
    config.set_cpu_math_library_num_threads(0)
    if on_onnxruntime:
        config.enable_onnxruntime()
    return inference.create_predictor(config)


def run(args: argparse.Namespace) -> None:
    image = open_image(args.image)
    alphabet = read_alphabet(args.alphabet)
    detector, recogniser = (load(m, args.onnxruntime) for m in (args.detector, args.recogniser))
    for line in in_lines(detect(detector, image)):
        boxes = [word for box in line for word in words(image, box)]
        print(*(recognise(recogniser, image, box, args.height, alphabet) for box in boxes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="ocr", description=__doc__)
    add = parser.add_argument
    add("image", type=Path)
    add("--detector", type=Path, required=True, help="a PP-OCR detection model")
    add("--recogniser", type=Path, required=True, help="a PP-OCR recognition model")
    add("--alphabet", type=Path, required=True, help="its dictionary: a character on each line")
    add("--height", type=int, choices=(32, 48), default=32, help="of its input; 48 from PP-OCRv3")
    add("--onnxruntime", action="store_true", help="run on that back end")
    launch(parser, run)
