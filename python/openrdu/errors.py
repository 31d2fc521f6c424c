"""How bad input is reported."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence

_MOST_NAMES_LISTED = 12


class Error(RuntimeError):
    """Bad input or a failed job. The message names the place and the cure."""


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns any exception into an `Error` that begins with `what`.

    Libraries such as transformers refuse bad input with exceptions of every type.
    """
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n\n")[0] or type(error).__name__
        raise Error(f"{what}: {reason}") from error


def check_version(what: object, version: object, newest: int) -> None:
    """Refuses a stored format that only a later release can read."""
    if version not in range(1, newest + 1):
        raise Error(
            f"{what} has format version {version}, and this OpenRDU reads up to {newest}; "
            "upgrade OpenRDU"
        )


def first_few(items: Sequence[object], most: int = 3) -> str:
    """A list for a message: `a, b, c and 2 more`."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def hint(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a short list."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    if len(names) > _MOST_NAMES_LISTED:
        return ""
    return f"; it has {', '.join(names) or 'none'}"
