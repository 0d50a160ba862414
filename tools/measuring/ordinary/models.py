"""Times a training step of many small models in Oarlock and in PyTorch eager, slowest first.

Both sides run the same text from the same weights, with Adam. In each round, each side runs all
models in a process of its own. A time is the lowest of the rounds' medians, in milliseconds. It
fails, after the table, if a model fails or the sides differ in their first loss.
"""

import argparse
import sys
from collections.abc import Iterator

from measuring.common import environment, timing
from measuring.common.table import Table
from measuring.ordinary import turns
from measuring.ordinary.model_sides import MODELS

NAMES = [model.__name__ for model in MODELS]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    parser.epilog = "models: " + ", ".join(NAMES)
    timing.add_arguments(parser, seconds=0.9, rounds=3)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    names = {index: name for index, name in enumerate(NAMES) if name in args.models}
    outcomes = turns.compare("measuring.ordinary.model_sides", names, args)
    if not outcomes:
        raise ValueError("no model has run")
    named = {names[index]: each for index, each in outcomes.items()}
    yield turns.slowest_first("models", named, turns.summary(named, args))
    wrong = [name for name, each in named.items() if not each.agrees]
    if wrong or len(outcomes) < len(names):
        sys.exit("\n".join(f"{name}: the first losses differ" for name in wrong) or 1)
