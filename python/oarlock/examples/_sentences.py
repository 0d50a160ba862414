"""Text as tokens, through a Hugging Face tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from oarlock import io
from oarlock.examples._extras import require_extra
from oarlock.examples._text import read_text

Tokenizer: TypeAlias = Any  # That of `tokenizers`, which the package does not depend on.
MOST_TOKENS = 128
HELD_OUT = 10  # One line in so many.


def read_tokenizer(file: Path) -> Tokenizer:
    require_extra("tokenizers", "reading a tokenizer")
    import tokenizers

    try:
        tokenizer: Tokenizer = tokenizers.Tokenizer.from_file(str(file))
        # From its version 1 on, the library encodes only with a compiled tokenizer.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # Before version 1, it raises nothing more specific.
        raise ValueError(f"cannot read {file}: {error}") from None


def _padded(samples: Sequence[tuple[Any, int]]) -> list[Any]:
    lengths = np.array([len(ids) for ids, _ in samples])
    width = -(-lengths.max() // 8) * 8  # Few widths mean few traces.
    ids = np.stack([np.pad(ids, (0, width - len(ids))) for ids, _ in samples])
    return [ids, np.arange(width) < lengths[:, None], np.array([label for _, label in samples])]


def sentence_loaders(tokenizer_file: Path, texts: Sequence[Path]) -> list[io.DataLoader]:
    """Loaders of (ids, mask, labels), to train and to evaluate. A line's label is its file."""
    if len(texts) < 2:
        raise ValueError("it takes a text file for each of two or more classes")
    tokenizer = read_tokenizer(tokenizer_file)
    train: Any = []
    held_out: Any = []
    for label, file in enumerate(texts):
        lines = list(dict.fromkeys(filter(None, map(str.strip, read_text(file).splitlines()))))
        if len(lines) < HELD_OUT:
            raise ValueError(f"{file} has only {len(lines)} distinct lines, and needs {HELD_OUT}")
        for index, line in enumerate(lines, 1):
            encoded = tokenizer.encode(line)  # The tokenizer may pad, too.
            ids = np.compress(encoded.attention_mask, encoded.ids).astype("int64")[:MOST_TOKENS]
            (train if index % HELD_OUT else held_out).append((ids, label))
    return [
        io.DataLoader(part, batch_size=32, shuffle=part is train, collate_fn=_padded)
        for part in (train, held_out)
    ]
