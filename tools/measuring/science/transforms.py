"""Times programs of grad, jvp, vmap, Jacobians and Hessians in Oarlock and in JAX, in turns.

They compute in float64, and each side runs in a process of its own. Times are median milliseconds
of a traced call. "First" is the first call, with tracing and compiling. It fails, after the table,
if the sides differ by more than 1e-9 of a result's largest entry.
"""

import argparse
from collections.abc import Iterator

from measuring.common.table import Table
from measuring.science import comparison
from measuring.science.transformed import PROGRAMS

_SUITE = comparison.Suite(
    "transforms", PROGRAMS, lambda side: ("science.transformed", {"side": side}), tolerance=1e-9
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    comparison.add_arguments(parser, _SUITE)


def run(args: argparse.Namespace) -> Iterator[Table]:
    return comparison.run(args, _SUITE)
