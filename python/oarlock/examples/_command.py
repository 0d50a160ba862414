"""What the examples' command lines have in common."""

import argparse
import io
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oarlock.examples._picture import require_matplotlib


def whole_number(least: int) -> Callable[[str], int]:
    """Returns an argparse `type` for integers of at least `least`."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**63):
            raise argparse.ArgumentTypeError(
                f"it must be a whole number from {least} to 2**63 - 1, not {text}"
            )
        return int(text)

    return parse


def prepare_folder(folder: Path) -> None:
    """Creates the folder and checks that it is writable, before any training."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"cannot save in {folder}: {error.strerror}") from None


def _picture_path(text: str) -> Path:
    """Checks that the picture can be written, so that a failure comes before training."""
    path = Path(text)
    if path.suffix.lower() != ".svg" or path.is_dir():
        raise argparse.ArgumentTypeError(f"it must name a file that ends in .svg, not {text}")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {path}: {error.strerror}") from None
    return path


def make_parser(
    name: str, description: str | None, picture: bool = True, **counts: int
) -> argparse.ArgumentParser:
    """Returns a parser with --seed, --picture, and an option for each of `counts`."""
    parser = argparse.ArgumentParser(prog=name, description=description)
    add = parser.add_argument
    for option, default in (counts | {"seed": 0}).items():
        add(f"--{option}", type=whole_number(0), default=default, help=f"default: {default}")
    if picture:
        path = f"{name}.svg"
        add("--picture", type=_picture_path, default=path, metavar="FILE", help=f"default: {path}")
    return parser


@contextmanager
def short_errors(name: str) -> Iterator[None]:
    """Ends the process with a one-line message on bad input, and quietly on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal's encoding may lack a character.
    try:
        yield
    except (OSError, ValueError, NotImplementedError) as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def launch(parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], None]) -> None:
    with short_errors(parser.prog):
        args = parser.parse_args()
        if "picture" in args:
            require_matplotlib()  # Before the training, whose result would otherwise be lost.
        run(args)
