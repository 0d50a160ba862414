"""The arguments and the subcommands of the `oarlock` command."""

import argparse
import io
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

from oarlock import __version__, _core, inference, onnx
from oarlock._cli import bench_inputs, inspection

MODEL = "a model of Oarlock's or Paddle's, or in ONNX: its file, prefix or folder"
# The errors that a bad model causes. They are shown as a message, without a traceback.
REFUSALS = (OSError, ValueError, TypeError, IndexError, RuntimeError, MemoryError)


def _inspect(args: argparse.Namespace) -> int:
    outline, loaded = inspection.read(args.model)
    if args.picture is not None:
        if args.picture.exists() and args.picture.samefile(_core.find_model(args.model)):
            raise ValueError(f"{args.picture} is the model itself; give another target")
        inspection.draw(outline, args.picture)
    print(inspection.describe(outline, loaded))
    return 1 if isinstance(loaded, str) else 0


def _convert(args: argparse.Namespace) -> int:
    if args.quantize is not None:
        inputs = [bench_inputs.read_arrays(path) for path in args.inputs]
        report = inference.quantize(args.model, args.target, args.quantize, inputs or None)
        print("\n".join(map(inspection.printable, str(report).split("\n"))))
    elif args.inputs:
        raise ValueError("--inputs goes with --quantize")
    elif args.target.suffix == ".onnx":
        onnx.export(args.model, args.target)
    elif args.target.suffix == ".oarmodel":
        _core.convert_model(args.model, args.target)
    else:
        raise ValueError(f"the target must end in .oarmodel or .onnx, and {args.target} does not")
    return 0


def _bench(arguments: list[str]) -> None:
    """Replaces this process with `oarlock-bench`. A first argument that is no flag is the model."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0]), *os.get_exec_path()]
    program = shutil.which("oarlock-bench", path=os.pathsep.join(folders))
    if program is None:
        raise FileNotFoundError("oarlock-bench is missing; install the package again")
    if arguments and not arguments[0].startswith("-"):
        arguments = ["--model", *arguments]
    own_flags = ["--helpon=main" if each in ("-h", "--help") else each for each in arguments]
    os.execv(program, [program, *bench_inputs.with_readable_inputs(own_flags)])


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
    convert = add("convert", "write an inference model in another format, or quantise it")
    convert.add_argument("target", type=Path, help="a file that ends in .oarmodel or .onnx")
    convert.add_argument(
        "--quantize",
        choices=["int8", "int4"],
        help="store the weights in 8 bits and multiply in integers, or store them in 4 bits",
    )
    convert.add_argument(
        "--inputs",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="typical inputs, to calibrate on and to report the speed and the error; each .npz or "
        ".safetensors file is one run, with an array for each input",
    )
    convert.set_defaults(run=_convert)
    add("bench", "time a model or a checkpoint; 'oarlock bench --help' lists the flags")
    return parser


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal's encoding may lack a character.
    try:
        if sys.argv[1:2] == ["bench"]:
            _bench(sys.argv[2:])
        args = _parser().parse_args()
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except REFUSALS as error:
        sys.exit("\n".join(map(inspection.printable, f"oarlock: {error}".split("\n"))))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
