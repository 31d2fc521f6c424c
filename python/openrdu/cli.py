"""The `openrdu` command.

Each module of `openrdu.commands` is a subcommand, named with dashes for underscores. Its docstring
is the help, `add_arguments(parser)` declares its options, and `run(args)` does the job and raises
`Error` if that fails. Only the chosen module is imported.
"""

import argparse
import ast
import gc
import importlib
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import openrdu
from openrdu.errors import Error
from openrdu.flags import Parser

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run_command(name: str, job: Callable[[], object]) -> int:
    """Reports warnings and failures as all the project's commands do. Returns the exit status."""
    warnings.formatwarning = lambda message, *_, **__: f"{name}: warning: {message}\n"
    try:
        job()
    except (Error, OSError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _dispatch(argv: Sequence[str]) -> None:
    parser = Parser(
        prog="openrdu",
        description="Works with models on a simulated RDU.",
        epilog="Example: openrdu verify model.pt2 --arch sn40",
    )
    version = f"openrdu (OpenRDU) {openrdu.__version__}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for path in sorted(Path(__file__).with_name("commands").glob("[!_]*.py")):
        name = path.stem.replace("_", "-")
        text = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        subparser = commands.add_parser(
            name,
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name in argv[:1]:
            module = importlib.import_module(f"openrdu.commands.{path.stem}")
            module.add_arguments(subparser)
            subparser.set_defaults(job=module.run, words=argv)
    args = parser.parse_args(argv)
    args.job(args)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Importing and tracing make millions of objects that last, and the collector would spend
        # a sixth of the time on looking at them again.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A job that a scheduler cancels must not leave gigabytes of scratch files behind.
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run_command("openrdu", lambda: _dispatch(sys.argv[1:] if argv is None else argv))
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
