"""Calls `sn-compile`."""

import json
import subprocess
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from openrdu import profiling
from openrdu.errors import Error
from openrdu.files import PathLike
from openrdu.flags import flag_words, last_value
from openrdu.installation import program_path

_WARNING = "sn-compile: warning: "
_ERROR = "sn-compile: error: "


def compile_file(
    model: PathLike | None,
    flags: Mapping[str, object],
    words: Sequence[str] = (),
    on_warning: Callable[[str], None] = warnings.warn,
    on_output: Callable[[str], None] | None = None,
) -> Path:
    """Compiles a `.pt2`, `.onnx` or `.mlir` file, and returns the path of the PEF.

    `flags` are keywords, and `words` go to the command line as they are. Unless `on_output` takes
    them, the compiler's lines are printed only under `explain`. Without a model, the flag `graph`
    names the files.
    """
    name = str(last_value(flags.get("pef_name")) or Path(model or "model").stem)
    folder = Path(str(last_value(flags.get("output_folder")) or "out"))
    placed = {**flags, "pef_name": name, "output_folder": folder}
    command = [str(program_path("sn-compile")), *words, *flag_words(placed)]
    command += [] if model is None else ["--", str(model)]
    process = subprocess.run(
        command,
        check=False,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
    )
    said, _, failure = process.stderr.partition(_ERROR)
    for warning in said.split(_WARNING)[1:]:
        on_warning(warning.strip())
    if show := on_output or (print if flags.get("explain") else None):
        for line in process.stdout.splitlines():
            show(line)
    if process.returncode != 0:
        reason = failure.partition("\nRun 'sn-compile --help'")[0].strip()
        raise Error(reason or f"sn-compile ended with status {process.returncode}\n{said}".strip())
    profiling.count_compile()
    return folder / name / f"{name}.pef"


def read_metadata(pef: PathLike) -> Any:
    """What `--pef-metadata` stored in a PEF, or None."""
    try:
        with zipfile.ZipFile(pef) as archive:
            return json.loads(archive.read("metadata.json"))
    except KeyError:
        return None
    except (OSError, ValueError, RecursionError, zipfile.BadZipFile) as error:
        raise Error(f"{pef}: cannot read its metadata ({error}); compile again") from error
