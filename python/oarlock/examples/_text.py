"""Reading text files as people save them, and cutting a text into batches of characters."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock.examples._extras import require_extra

Ids: TypeAlias = NDArray[np.int64]

WINDOW = 100
BATCH = 32

# Among more 8-bit encodings, the library often guesses wrong for Western European text.
_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "utf_32_le",
    "utf_32_be",
    "cp1252",
]
# Control codes other than those that text can hold: bell to carriage return, Ctrl-Z and escape.
_BINARY = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")


def read_text(path: Path) -> str:
    """Returns the file's text in NFC, with LF line ends and no byte order marks.

    Raises ValueError, with one line for the user, if the file cannot be read or is not text.
    """
    require_extra("charset_normalizer", "reading a text file")
    from charset_normalizer import from_path

    try:
        match = from_path(path, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if match is None:
        raise ValueError(f"{path} is not a text file in a known encoding; save it as UTF-8")
    text = str(match)
    if found := _BINARY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(
            f"{path} is not a text file: line {line} has the control code {found[0]!r}"
        )
    return unicodedata.normalize("NFC", re.sub("\r+\n|\r", "\n", text.replace("\ufeff", "")))


class Corpus:
    """A text as numbers, cut into nine tenths to train on and one to hold out."""

    SHORTEST = 10 * (WINDOW + 1)  # Leaves one window, and the label after it, to hold out.

    def __init__(self, text: str) -> None:
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
        self.alphabet, ids = np.unique(codes, return_inverse=True)
        self.train, self.held_out = np.split(ids, [len(ids) * 9 // 10])
        self.digest = np.frombuffer(hashlib.sha256(codes.data).digest(), np.uint8)

    def batch(self, seed: int, step: int, size: int = BATCH) -> dict[str, Ids]:
        """Random windows. They depend on the arguments alone, so a resumed run sees the same."""
        starts = np.random.default_rng([seed, step]).integers(len(self.train) - WINDOW, size=size)
        return windows(self.train, starts)

    def held_out_loss(self, mean_loss: Callable[[dict[str, Ids]], SupportsFloat]) -> float:
        """The mean over consecutive windows, from a function that gives it for one feed."""
        starts = np.arange(0, len(self.held_out) - WINDOW, WINDOW)
        total = 0.0
        for batch in np.split(starts, range(BATCH, len(starts), BATCH)):
            total += float(mean_loss(windows(self.held_out, batch))) * len(batch)
        return total / len(starts)

    def decode(self, ids: list[int]) -> str:
        return "".join(map(chr, self.alphabet[ids]))


def windows(ids: Ids, starts: Ids) -> dict[str, Ids]:
    """A feed of [time, batch] characters, each labelled with the one that follows it."""
    positions = np.arange(WINDOW)[:, None] + starts
    return {"ids": ids[positions], "labels": ids[positions + 1]}


def load_corpus(path: Path | None) -> Corpus:
    """Returns the corpus of this file, or of the Python manual if there is none."""
    if path is None:
        return Corpus("\n".join(topics.values()))
    text = read_text(path)
    if len(text) < Corpus.SHORTEST:
        raise ValueError(
            f"{path} is too short: it has {len(text):,} characters, and needs {Corpus.SHORTEST:,}"
        )
    return Corpus(text)
