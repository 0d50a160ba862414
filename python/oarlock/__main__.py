"""The `oarlock` command."""

import argparse
import io
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

from oarlock import __version__, _core, _inspection, onnx, static

MODEL = "a model of Oarlock's or Paddle's, or in ONNX: its file, prefix or folder"
# What the library raises for a model that it does not take.
REFUSALS = (OSError, ValueError, TypeError, IndexError, RuntimeError, MemoryError)


def _inspect(args: argparse.Namespace) -> int:
    outline, loaded = _inspection.read(args.model)
    if args.picture is not None:
        _inspection.draw(outline, args.picture)
    print(_inspection.describe(outline, loaded))
    return 1 if isinstance(loaded, str) else 0


def _convert(args: argparse.Namespace) -> int:
    if args.target.exists() and args.target.samefile(_core.find_model(args.model)):
        raise ValueError(f"{args.target} is the model itself; give another target")
    if args.target.suffix == ".onnx":
        onnx.export(args.model, args.target)
    elif args.target.suffix == ".oarmodel":
        with static.scope_guard(static.Scope()):
            program, feeds, fetches = static.load_inference_model(args.model)
            inputs = [program.global_block().var(name) for name in feeds]
            static.save_inference_model(args.target, inputs, fetches, program=program)
    else:
        raise ValueError(f"the target must end in .oarmodel or .onnx, and {args.target} does not")
    return 0


def _bench(arguments: list[str]) -> None:
    """Becomes the benchmark program, which times without Python. The model may come first."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0]), *os.get_exec_path()]
    program = shutil.which("oarlock-bench", path=os.pathsep.join(folders))
    if program is None:
        raise FileNotFoundError("oarlock-bench is missing; install the package again")
    if arguments and not arguments[0].startswith("-"):
        arguments = ["--model", *arguments]
    own_flags = ["--helpon=main" if each in ("-h", "--help") else each for each in arguments]
    os.execv(program, [program, *own_flags])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oarlock", description="Works with saved models.")
    parser.add_argument("--version", action="version", version=f"oarlock {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("model", type=Path, help=MODEL)
        return command

    inspect = add("inspect", "show inputs, outputs, ops and sizes; exit with 1 if it cannot load")
    inspect.add_argument(
        "--picture",
        type=Path,
        metavar="FILE",
        help="draw the graph in a .dot file, or with Graphviz in a .svg, .png or .pdf",
    )
    inspect.set_defaults(run=_inspect)
    convert = add("convert", "write an inference model in another format")
    convert.add_argument("target", type=Path, help="a file that ends in .oarmodel or .onnx")
    convert.set_defaults(run=_convert)
    add("bench", "time a model or a checkpoint; 'oarlock bench --help' lists the flags")
    return parser


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal may lack some of a name's alphabet.
    try:
        if sys.argv[1:2] == ["bench"]:
            _bench(sys.argv[2:])
        args = _parser().parse_args()
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except REFUSALS as error:
        sys.exit("\n".join(map(_inspection.printable, f"oarlock: {error}".split("\n"))))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


if __name__ == "__main__":
    sys.exit(main())
