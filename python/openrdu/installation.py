"""Where the programs and the examples are: in a wheel's bundle, or in the checkout."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from openrdu.errors import Error

_BUNDLE = Path(__file__).resolve().parent / "bundle"
_CHECKOUT = _BUNDLE.parents[2]
_PROGRAMS = (_BUNDLE if _BUNDLE.is_dir() else _CHECKOUT / "build") / "bin"


def program_path(name: str) -> Path:
    """One of the C++ programs. `$SN_BIN` names another folder of them."""
    path = Path(os.environ.get("SN_BIN") or _PROGRAMS) / name
    if not path.is_file():
        raise Error(f"there is no {path}; in a checkout, scripts/setup.sh builds it")
    return path


def examples_path() -> Path:
    """The folder that stands for the vendor's `/opt/sambaflow`."""
    return _BUNDLE if _BUNDLE.is_dir() else _CHECKOUT / "examples"


def exec_program() -> NoReturn:
    """The entry point of each C++ program: becomes the one whose name it was called by."""
    name = Path(sys.argv[0]).name
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        # Not `$SN_BIN`, which may be the folder of this very launcher.
        os.execv(_PROGRAMS / name, sys.argv)
    except OSError as error:
        sys.exit(f"{name}: error: cannot start {_PROGRAMS / name}: {error.strerror}")
