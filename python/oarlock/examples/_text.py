"""Reading text files as people save them."""

import codecs
import re
import unicodedata
from pathlib import Path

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
