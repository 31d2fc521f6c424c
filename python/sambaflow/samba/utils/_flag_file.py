"""Flags in a YAML file."""

import argparse
from pathlib import Path
from typing import Any

import yaml

from openrdu import Error
from openrdu.errors import hint
from openrdu.files import PathLike
from openrdu.flags import keyword_of


def _read_map(path: PathLike) -> list[tuple[Any, Any]]:
    """The file's keys and values. A key that is written twice is listed twice."""
    try:
        loader = yaml.SafeLoader(Path(path).read_bytes())
        if (root := loader.get_single_node()) is None:
            return []
        if not isinstance(root, yaml.MappingNode):
            raise Error(f"{path}: expected a map from the names of flags to their values")
        written = [key.value for key, _ in root.value]
        values = loader.construct_document(root)
    except (OSError, RecursionError, ValueError, yaml.YAMLError) as error:
        raise Error(f"{path}: {error}") from None
    return [pair for pair in values.items() for _ in range(max(written.count(pair[0]), 1))]


def _convert(parser: argparse.ArgumentParser, action: argparse.Action, value: Any) -> Any:
    if value is None:
        return None
    if action.nargs == 0:
        if isinstance(action.const, bool | None) and value not in (True, False):
            raise argparse.ArgumentError(action, f"expected true or false, not {value!r}")
        return value
    takes_list = action.nargs not in (None, "?") or isinstance(action, argparse._AppendAction)
    if action.type is None and not action.choices:
        return value
    if takes_list:
        items = value if isinstance(value, list) else [value]
        return [_convert_one(parser, action, item) for item in items]
    return _convert_one(parser, action, value)


def _convert_one(parser: argparse.ArgumentParser, action: argparse.Action, value: Any) -> Any:
    # To argparse any text is true.
    is_ready = action.type is bool and isinstance(value, bool)
    converted = value if is_ready else parser._get_value(action, str(value))
    parser._check_value(action, converted)
    return converted


def read_flag_file(
    path: PathLike, parser: argparse.ArgumentParser, args: argparse.Namespace
) -> dict[str, Any]:
    """The file's values by attribute of `args`, as `parser` would have made them."""
    actions = {
        keyword_of(name): action
        for action in parser._actions
        if action.nargs != 0
        for name in action.option_strings
    }
    actions |= {action.dest: action for action in parser._actions}
    values = {}
    for name, value in _read_map(path):
        action = actions.get(key := keyword_of(str(name)))
        key = action.dest if action else key
        if key not in args:
            raise Error(f"{path}: the app has no flag {name!r}{hint(key, vars(args))}")
        if key in values:
            raise Error(f"{path}: {name} is given twice")
        try:
            values[key] = _convert(parser, action, value) if action else value
            # YAML 1.1 reads `1e-3` as text.
            if isinstance(getattr(args, key), float) and isinstance(values[key], str):
                values[key] = float(values[key])
        except (argparse.ArgumentError, ValueError) as error:
            raise Error(f"{path}: {name}: {getattr(error, 'message', error)}") from None
    return values
