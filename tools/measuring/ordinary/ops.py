"""Times single functions in Oarlock and in PyTorch eager, forward and backward, slowest first.

A case goes from arrays to new arrays, so where PyTorch would return a view it makes a copy. In
each round, each side runs all cases in a process of its own. A time is the lowest of the rounds'
medians, in milliseconds. It fails, after the tables, if a case fails or the sides' results differ.
op_cases.py has the cases, and op_operands.py the shapes of their arrays.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Iterator

from measuring.common import environment, timing
from measuring.common.table import Cell, Column, Table, columns
from measuring.ordinary import turns
from measuring.ordinary.op_cases import CASES, FAMILIES, RANDOM


def by_family(outcomes: dict[int, turns.Outcome], notes: str) -> Table:
    rows: list[list[Cell]] = []
    for family in FAMILIES:
        if ratios := [each.ratio for i, each in outcomes.items() if CASES[i].family == family]:
            lost = sum(ratio < 1 for ratio in ratios)
            rows.append([family, len(ratios), lost, min(ratios), statistics.geometric_mean(ratios)])
    header = [Column("Family"), *columns("Cases", "Lost"), *columns("Worst", "Mean", unit="x")]
    return Table("ops", header, rows, notes)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), metavar="NAME")
    add("--match", type=re.compile, default="", help="only cases whose name has this pattern")
    add("--below", type=float, default=1, help="list the cases below this ratio; default: 1")
    parser.epilog = "families: " + ", ".join(FAMILIES)
    timing.add_arguments(parser, seconds=0.1, rounds=3)
    environment.add_arguments(parser)


def run(args: argparse.Namespace) -> Iterator[Table]:
    names = {
        index: case.name
        for index, case in enumerate(CASES)
        if case.family in args.families and args.match.search(case.name)
    }
    outcomes = turns.compare("measuring.ordinary.op_sides", names, args)
    if not outcomes:
        raise ValueError("no case has run")
    listed = {names[i]: each for i, each in outcomes.items() if each.ratio < args.below}
    yield turns.slowest_first("ops-lost", listed, "")
    yield by_family(outcomes, turns.summary(outcomes, args))
    wrong = [names[i] for i, o in outcomes.items() if not o.agrees and CASES[i].family != RANDOM]
    if wrong or len(outcomes) < len(names):
        sys.exit("\n".join(f"{name}: the results differ" for name in wrong) or 1)
