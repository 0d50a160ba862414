"""What the readers of data sets share. Archives are read in place, and never extracted."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterator


def checked_mode(mode: str) -> str:
    if str(mode).lower() not in ("train", "test"):
        raise ValueError(f"mode must be 'train' or 'test', not {mode!r}")
    return mode.lower()


@contextlib.contextmanager
def naming_damage(path: str) -> Iterator[None]:
    """Turns a reader's errors into one that names the file."""
    import gzip
    import tarfile
    import zlib

    try:
        yield
    except (ValueError, EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def archived_files(path: str, pattern: str) -> Iterator[tuple[re.Match[str], bytes]]:
    """The files of a tar archive whose paths end in the pattern, in the order of the archive."""
    import tarfile

    try:
        archive = tarfile.open(path)  # noqa: SIM115
    except tarfile.ReadError:
        raise ValueError("it is not a tar archive") from None
    with archive:
        for member in archive:
            match = re.search(rf"(?:^|/){pattern}$", member.name)
            if match and member.isfile() and (file := archive.extractfile(member)):
                yield match, file.read()
        # A compressed stream has its checksum at the end.
        while archive.fileobj.read(1 << 16):
            pass


def as_utf8(text: bytes) -> bytes:
    """Without a byte order mark. Only a mark tells that the text is UTF-16."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return text.decode("utf-16").encode()
    return text.removeprefix(codecs.BOM_UTF8)
