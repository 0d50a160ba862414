"""The command line of tools/measure.

A subcommand is a module. Its docstring is its help, `add_arguments(parser)` declares its options,
and `run(args)` yields its tables. This file prints them, and records them if it is asked to.
"""

import argparse
import importlib
import sys
from typing import NamedTuple

from measuring.common import environment, records
from measuring.common.worker import WorkerError


class Subcommand(NamedTuple):
    module: str
    summary: str
    measures: bool = True  # If so, it takes --record.


SUBCOMMANDS = {
    "commits": Subcommand("commits", "time the working tree beside an earlier commit"),
    "peers": Subcommand("peers.comparison", "time training steps beside PyTorch, JAX and Paddle"),
    "fit": Subcommand("peers.fit", "time Model.fit on LeNet beside Paddle"),
    "ops": Subcommand("ordinary.ops", "time single functions beside PyTorch"),
    "models": Subcommand("ordinary.models", "time small models of many kinds beside PyTorch"),
    "science": Subcommand("science.comparison", "time scientific programs beside JAX"),
    "transforms": Subcommand("science.transforms", "time grad, vmap and their kin beside JAX"),
    "learning": Subcommand("peers.learning", "compare a classifier's accuracy with PyTorch's"),
    "serving": Subcommand("serving.paddle_comparison", "time Paddle's models beside other engines"),
    "onnx": Subcommand("serving.onnx_comparison", "time ONNX models beside ONNX Runtime"),
    "streams": Subcommand("serving.stream_comparison", "time requests whose shapes change"),
    "onnxruntime": Subcommand(
        "serving.onnxruntime_costs", "time the ONNX Runtime back end's overhead"
    ),
    "quantization": Subcommand("serving.quantization", "measure what our int8 and int4 lose"),
    "executor": Subcommand("workloads.executor_costs", "time schedulers, small runs and compiling"),
    "cores": Subcommand("workloads.many_cores", "estimate how the workloads use many threads"),
    "shapes": Subcommand("workloads.shape_costs", "measure what new shapes and longer loops cost"),
    "memory": Subcommand("memory.comparison", "measure what recomputation saves and costs"),
    "load": Subcommand("load.report", "try long runs, kills, lack of memory and busy cores"),
    "ranks": Subcommand("ranks.report", "time data-parallel training on two ranks"),
    "pages": Subcommand("pages", "write the docs' tables and chart from the records", False),
}

_EXAMPLES = """examples:
  tools/measure commits HEAD --workloads mlp cell   is my change faster, or is it noise?
  tools/measure peers --record                      measure, and keep the table
  tools/measure pages                               put the kept tables into the docs

`tools/measure SUBCOMMAND --help` gives the method and the options."""


def _make_parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen subcommand's module is imported, so that --help needs no build."""
    parser = argparse.ArgumentParser(
        "tools/measure",
        description="Measures Oarlock's speed, memory and robustness, and prints Markdown tables.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND", required=True)
    for name, subcommand in SUBCOMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=subcommand.summary,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name == chosen:
            module = importlib.import_module(f"measuring.{subcommand.module}")
            subparser.description = module.__doc__
            subparser.set_defaults(run=module.run, json=False)
            module.add_arguments(subparser)
            if subcommand.measures:
                records.add_arguments(subparser)
    return parser


def _measure(args: argparse.Namespace, words: list[str]) -> None:
    from measuring.common import machine  # It needs Oarlock.

    description, tables = machine.describe(), []
    if not args.json:
        print(f"On {description}.", flush=True)
    for table in args.run(args):
        tables.append(table)
        if not args.json:
            print(f"\n{table.markdown()}\n\n{table.notes}".rstrip(), flush=True)
    # A measurement that fails has exited by now, so it is never recorded.
    if args.record or args.variant:
        command = records.command_line(words, getattr(args, "data", None))
        names = records.add(tables, description, command, args.variant)
        environment.note(f"Recorded {', '.join(names)}. Now run: tools/measure pages")


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    chosen = words[0] if words and words[0] in SUBCOMMANDS else None
    try:
        if chosen:
            environment.enter_venv()
        args = _make_parser(chosen).parse_args(words)
        if SUBCOMMANDS[args.subcommand].measures:
            _measure(args, words)
        else:
            args.run(args)
    except (WorkerError, OSError, ValueError) as error:
        sys.exit(f"tools/measure {chosen}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
