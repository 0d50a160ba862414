"""Reading text files as people save them, and cutting a text into batches of characters."""

import codecs
import hashlib
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ids: TypeAlias = NDArray[np.int64]

WINDOW = 100
BATCH = 32

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Control codes, but for those that text does hold: bell to carriage return, Ctrl-Z and escape.
_BINARY = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")


def _guess_wide_encoding(data: bytes) -> str:
    """Nearly any bytes decode as UTF-16, but only the right reading has spaces and line ends."""

    def blanks(encoding: str) -> int:
        text = data.decode(encoding, "replace")
        return 0 if _BINARY.search(text) else sum(map(text.count, " \n\r"))

    best = max(("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"), key=blanks)
    return best if blanks(best) else "utf-8"


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    if 0 not in data:
        return "utf-8"
    # Wide text has a zero byte for each blank. A few zeros in good UTF-8 are damage instead.
    rest = data.replace(b"\0", b"").decode("utf-8", "replace")
    few = data.count(0) < sum(map(rest.count, " \n"))
    if few and not ("\ufffd" in rest or _BINARY.search(rest)):
        return "utf-8"
    return _guess_wide_encoding(data)


def read_text(path: Path) -> str:
    """The file's UTF-8, UTF-16 or UTF-32 text in NFC, with LF line ends and no byte order marks.

    Raises ValueError, with one line for the user, if it cannot be read or is not such text.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    encoding = _encoding(data)
    text = data.decode(encoding, "replace")
    if found := _BINARY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ValueError(f"{path} is not a text file: line {line} has the code {found[0]!r}")
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise ValueError(
            f"{path} is not {encoding.upper()} text at line {line}; save it as UTF-8"
        ) from None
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
    """Of the file, or else of the Python manual."""
    if path is None:
        return Corpus("\n".join(topics.values()))
    text = read_text(path)
    if len(text) < Corpus.SHORTEST:
        raise ValueError(
            f"{path} is too short: it has {len(text):,} characters, and needs {Corpus.SHORTEST:,}"
        )
    return Corpus(text)
