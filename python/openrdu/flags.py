"""The flags of `sn-compile`, which it lists itself, as keywords and as argparse options."""

import argparse
import contextlib
import functools
import re
import subprocess
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from openrdu import _native
from openrdu.errors import Error, hint
from openrdu.installation import program_path

# With these the compiler writes no PEF, or they name a file that Python writes for it.
_NOT_PASSED_ON = {
    *("help", "version", "list_archs", "print_arch", "print_cost", "compile_to"),
    *("check", "list_operators", "pef_metadata", "timing_only"),
}
# These mean nothing for a forward pass alone.
TRAINING_FLAGS = {
    *("optimizer", "loss_output", "max_grad_norm", "fp32_params", "weight_grad_reduce"),
    *("training_config", "recompute", "data_parallel", "world_size", "shard_optimizer"),
}
# These speak of the PEF, or of the files beside it.
RESULT_FLAGS = {"output_folder", "pef_name", "plot", "mac_resources", "numerics_report"}


def keyword_of(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def all_values(value: object) -> list[str]:
    """The values of a repeatable flag, given as None, one value, a list, or a dict."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(str, value))
    return [] if value is None or value is False else [str(value)]


def last_value(value: Any) -> Any:
    """The value that the compiler goes by, if a flag may have been given twice."""
    return value[-1] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    value_name: str
    """Empty for a switch."""
    repeats: bool
    """Whether all its values count, and not only the last."""
    help: str

    @property
    def name(self) -> str:
        return next(name for name in self.names if name.startswith("--"))

    @property
    def keyword(self) -> str:
        return keyword_of(self.name)

    @property
    def word_count(self) -> int:
        return len(self.value_name.split())

    def words(self, value: object) -> list[str]:
        """A list repeats the flag, and so does a dict, with `KEY=VALUE` each time."""
        if value is None or value is False:
            return []
        if not self.value_name:
            return [self.name] if value else []
        values = all_values(value)
        if len(values) == self.word_count > 1 and " " not in values[0]:
            values = [" ".join(values)]
        return [f"{self.name}={item}" for item in values]


@functools.cache
def compiler_flags() -> dict[str, Flag]:
    """By keyword. A flag with several long names is there under each."""
    command = [str(program_path("sn-compile")), "--list-options"]
    listing = subprocess.run(command, check=False, capture_output=True, text=True)
    if listing.returncode != 0:
        raise Error(f"{command[0]} does not start: {listing.stderr.strip()}")
    flags = {}
    for line in listing.stdout.splitlines():
        spellings, value_name, repeats, text = line.split("\t")
        names = spellings.split(",")
        long_names = [name for name in names if name.startswith("--")]
        # The vendor spells some long names with one dash.
        names += re.findall(r"^Also (-\w+):", text)
        flag = Flag(tuple(dict.fromkeys(names)), value_name, repeats == "true", text)
        if flag.keyword not in _NOT_PASSED_ON:
            flags.update(dict.fromkeys(map(keyword_of, long_names), flag))
    return flags


def flag_words(keywords: Mapping[str, object]) -> list[str]:
    """The command line for `arch="tiny", o0=True` and the like."""
    flags = compiler_flags()
    words = []
    for keyword, value in keywords.items():
        flag = flags.get(keyword_of(keyword))
        if flag is None:
            raise Error(f"sn-compile has no flag {keyword!r}{hint(keyword, flags)}")
        words += flag.words(value)
    return words


def flags_among(values: Mapping[str, object]) -> dict[str, object]:
    """The entries of parsed arguments that are flags of the compiler, and were given."""
    flags = compiler_flags()
    return {
        flags[key].keyword: value
        for key, value in values.items()
        if key in flags and value is not None and value is not False
    }


def in_scratch(flags: Mapping[str, object], scratch: object) -> dict[str, object]:
    """The flags, with `scratch` as the output folder unless one of them asks for its files."""
    return {**({} if flags.keys() & RESULT_FLAGS else {"output_folder": scratch}), **flags}


def _set_last(namespace: argparse.Namespace, key: str, value: object) -> None:
    """The attributes keep the order of the flags, since a later -o overrides an earlier one."""
    vars(namespace).pop(key, None)
    setattr(namespace, key, value)


class _KeepLast(argparse.Action):
    """Stores a value as argparse does, but says so when a second one replaces it."""

    _last: tuple[argparse.Namespace, Any] | None = None

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if self._last and self._last[0] is namespace and self._last[1] != values:
            message = f"{option_string} is given more than once, and only its last value counts"
            warnings.warn(message, stacklevel=2)
        self._last = namespace, values
        self._store(namespace, values)

    def _store(self, namespace: argparse.Namespace, values: Any) -> None:
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """As in the other tools, a later flag overrides an earlier one, but here with a warning."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in (None, "store"):
            self.register("action", name, _KeepLast)


def _compiler_value(words: Sequence[str]) -> object:
    text = " ".join(words)
    return int(text) if re.fullmatch(r"0|[1-9][0-9]{0,17}", text) else text


class _OneCompilerValue(_KeepLast):
    def _store(self, namespace: argparse.Namespace, values: Any) -> None:
        _set_last(namespace, self.dest, _compiler_value(values))


class _Switch(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        _set_last(namespace, self.dest, True)


class _Collect(argparse.Action):
    """Keeps one value as it is, and several as a list for the compiler."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        value = _compiler_value(values)
        earlier = getattr(namespace, self.dest, self.default)
        if earlier is not self.default:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        _set_last(namespace, self.dest, value)


def chip_of(keywords: Mapping[str, object]) -> tuple[str, list[str]]:
    """The chip that these flags name, and their changes to it."""
    arch = last_value(keywords.get("arch")) or _native.DEFAULT_ARCH
    return str(arch), all_values(keywords.get("arch_set"))


def describe_chip(keywords: Mapping[str, object]) -> dict[str, Any]:
    """The description of the chip that these flags name, with their changes, by group."""
    return dict(yaml.safe_load(_native.describe_chip(*chip_of(keywords))[0]))


def add_compiler_flags(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    """Adds the compiler's flags to `parser`. `but` has keywords and spellings to leave out."""
    group = parser.add_argument_group("flags of sn-compile")
    for flag in dict.fromkeys(compiler_flags().values()):
        names: Sequence[str] = [name for name in flag.names if name not in but]
        if not names or flag.keyword in but:
            continue
        text = flag.help.replace("%", "%%")
        if flag.value_name:
            # argparse cannot wrap a usage line that has brackets in a value's name.
            shown = tuple(re.sub(r"[][()]", "", flag.value_name).split())
            is_single = isinstance(parser, Parser) and not flag.repeats
            group.add_argument(
                *names,
                dest=flag.keyword,
                action=_OneCompilerValue if is_single else _Collect,
                nargs=len(shown),
                metavar=shown,
                help=text,
            )
        else:
            group.add_argument(
                *names, dest=flag.keyword, action=_Switch, nargs=0, default=False, help=text
            )


def within(kind: Callable[[str], Any], least: float, most: float) -> Callable[[str], Any]:
    """An argparse type for the numbers from `least` to `most`."""

    def number(text: str) -> Any:
        with contextlib.suppress(ValueError):
            if least <= (value := kind(text)) <= most:
                return value
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"expects {noun} from {least} to {most}, but got {text!r}")

    return number
