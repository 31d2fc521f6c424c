"""An app's command line."""

import argparse
import copy
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from openrdu import Error
from openrdu.files import PathLike
from openrdu.flags import Parser, add_compiler_flags, compiler_flags
from sambaflow.samba import _builtin_flags as builtin
from sambaflow.samba import _saved_trace
from sambaflow.samba._ignored import note_ignored
from sambaflow.samba._session import session
from sambaflow.samba.utils._flag_file import read_flag_file
from sambaflow.samba.utils.utils import set_seed

ParserFunction = Callable[[argparse.ArgumentParser], object]

_COMMANDS = {
    "compile": "trace the model and write a PEF",
    "run": "train or infer on the simulated RDU",
    "test": "compare the RDU's results with the CPU's",
    "measure-performance": "predict the throughput",
    "measure-sections": "predict each section's time",
}
# An app that declares one of these means what the vendor does. Its own `--arch` or `--seed` is
# rather about the model.
_SHARED_MEANING = {
    *("inference", "output_folder", "pef", "pef_name"),
    *("data_parallel", "reduce_on_rdu", "world_size"),
}


@dataclass
class _CommandLine:
    parser: argparse.ArgumentParser
    app_keys: frozenset[str]


# That of the last `parse_app_args`, whose flags a file may set too.
_last = _CommandLine(argparse.ArgumentParser(), frozenset())


def _add_builtin(group: Any, flag: builtin.Builtin, taken: set[str], shown: bool) -> None:
    """Adds the flag under the names that the app has left free, and keeps the app's default."""
    options = {"dest": flag.dest, **flag.options, "help": flag.help if shown else argparse.SUPPRESS}
    if group.get_default(flag.dest) is not None:
        options["default"] = group.get_default(flag.dest)
    if names := [name for name in flag.names if name not in taken]:
        group.add_argument(*names, **options)
    elif flag.dest not in taken:
        group.set_defaults(**{flag.dest: options.get("default")})


def _declare(parser: argparse.ArgumentParser, command: str, experimental: bool) -> set[str]:
    """Adds the built-in flags to the app's. Returns the attributes that the app's own flags set."""
    own = {action.dest for action in parser._actions}
    taken = own | {name for action in parser._actions for name in action.option_strings}
    group = parser.add_argument_group("built-in flags")
    for flag in (*builtin.COMMON, *(() if command == "compile" else builtin.RUNNING)):
        _add_builtin(group, flag, taken, shown=True)
    for flag in builtin.WITHOUT_EFFECT:
        if flag.dest not in compiler_flags():
            _add_builtin(group, flag, taken, shown=experimental)
    for key, value in builtin.COMPILER_DEFAULTS.items():
        if key not in own and parser.get_default(key) is None:
            parser.set_defaults(**{key: value})
    add_compiler_flags(
        parser, but=taken | builtin.NOT_FOR_APPS | {flag.dest for flag in builtin.COMMON}
    )
    return own - _SHARED_MEANING


def parse_app_args(
    argv: Sequence[str] | None = None,
    dev_mode: bool = False,
    common_parser_fn: ParserFunction | None = None,
    run_parser_fn: ParserFunction | None = None,
    test_parser_fn: ParserFunction | None = None,
    compile_parser_fn: ParserFunction | None = None,
) -> argparse.Namespace:
    """Parses `COMMAND FLAG...`, by default from `sys.argv`, and leaves the result in the session.

    Each function adds the app's flags to a parser: `common_parser_fn` for all commands,
    `run_parser_fn` for `run` and the `measure-` commands, and the other two for `test` and
    `compile`. Where names clash, the app's flag wins. With `--data-parallel`, any command but
    `compile` joins the other ranks in `torch.distributed`.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    parser = Parser(description="A SambaFlow app on OpenRDU's simulated RDU.")
    commands = parser.add_subparsers(dest="command", required=True)
    functions = {"compile": compile_parser_fn, "test": test_parser_fn}
    app_keys: set[str] = set()
    app_flags: set[str] = set()
    for command, summary in _COMMANDS.items():
        subparser = commands.add_parser(command, help=summary, conflict_handler="resolve")
        if command in words[:1]:
            for function in filter(None, (common_parser_fn, functions.get(command, run_parser_fn))):
                function(subparser)
            app_flags = {name for action in subparser._actions for name in action.option_strings}
            app_keys = _declare(subparser, command, dev_mode or "--debug" in words)
    args = parser.parse_args(words)
    _last.parser, _last.app_keys = commands.choices[args.command], frozenset(app_keys)
    _saved_trace.watch(args, app_keys | app_flags)
    if os.environ.get("SAMBA_SEED"):
        set_seed(0)
    try:
        session.use_arguments(vars(args), _last.app_keys)
    except Error as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    return args


def parse_yaml_to_args(path: PathLike, args: argparse.Namespace) -> argparse.Namespace:
    """A copy of `args` with the values of a YAML map, whose keys are the names of flags.

    The values are checked and converted as on the command line, and the session takes them up.
    """
    merged = copy.copy(args)
    values = read_flag_file(path, _last.parser, args)
    _saved_trace.note_overridden(values)
    vars(merged).update(values)
    session.use_arguments(vars(merged), _last.app_keys)
    return merged


class SambaConfig:
    """Parsed arguments, as a dict."""

    def __init__(self, args: argparse.Namespace, schema: object = None) -> None:
        note_ignored(schema=schema)
        self._args = args

    def get_all_params(self) -> dict[str, Any]:
        """Each argument by name."""
        return dict(vars(self._args))
