"""Downloads of weights and data sets. They share Paddle's cache, so no file is fetched twice."""

from __future__ import annotations

import io
import os
from pathlib import Path

from oarlock import _core
from oarlock._missing import explain_missing

__all__ = ["get_weights_path_from_url"]

DATA_HOME = "~/.cache/paddle/dataset"
WEIGHTS_HOME = "~/.cache/paddle/hapi/weights"
_PATIENCE_SECONDS = 60  # For each answer of the server, and not for the whole file.
_CHUNK_BYTES = 1 << 16


def _md5(content: bytes) -> str:
    import hashlib

    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _fetch(url: str, name: str) -> bytes:
    import http.client
    import urllib.request

    from tqdm import tqdm

    content = io.BytesIO()
    try:
        with urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as response:
            size = response.length
            with tqdm(desc=name, total=size, unit="B", unit_scale=True, disable=None) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    bar.update(content.write(chunk))
    except (OSError, http.client.HTTPException) as error:
        raise OSError(str(getattr(error, "reason", error))) from None
    if size is not None and content.tell() < size:
        raise OSError(f"it stopped after {content.tell()} of {size} bytes")
    return content.getvalue()


def cached(url: str, folder: str, md5sum: str | None, *, download: bool = True) -> str:
    """The path of the URL's file in the folder. It is fetched if it is absent or damaged.

    Nothing is written until all of the file has come and has the right checksum.
    """
    name = url.partition("?")[0].rpartition("/")[2]
    if not url.startswith(("http://", "https://")) or name in ("", ".", ".."):
        raise ValueError(f"{url!r} is not the HTTP or HTTPS address of a file")
    path = Path(folder, name).expanduser()
    if path.is_file() and (md5sum is None or _md5(path.read_bytes()) == md5sum.lower()):
        return str(path)
    if not download:
        state = "has the wrong checksum" if path.is_file() else "does not exist"
        raise FileNotFoundError(f"{path} {state}; give a file's path, or download=True")
    try:
        content = _fetch(url, name)
        if md5sum is not None and (found := _md5(content)) != md5sum.lower():
            raise OSError(f"its MD5 checksum is {found}, not {md5sum}")
    except OSError as reason:
        raise OSError(f"cannot download {url}: {reason}. A copy can be put at {path}") from None
    _core.replace_file(path, content)
    return str(path)


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    return cached(url, WEIGHTS_HOME, md5sum)


def dataset_file(
    given: str | os.PathLike[str] | None, url: str, md5sum: str, name: str, download: bool
) -> str:
    """The file that the user gave, or else the one in the cache of the data set of this name."""
    if given is not None:
        return os.path.expanduser(given)
    return cached(url, f"{DATA_HOME}/{name}", md5sum, download=download)


explain_missing(__name__)
