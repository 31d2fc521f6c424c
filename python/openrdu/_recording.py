"""Runs a script, and lists what it read: python -m openrdu._recording LIST.json SCRIPT [WORD ...]

`sambatune` keeps a sweep's finished point only while those files are unchanged. The list has each
file that Python opened for reading or imported, and the words of each command that it started.
"""

import os
import runpy
import sys
from pathlib import Path
from typing import Any

from openrdu.files import write_json

_SYSTEM = ("/proc/", "/sys/", "/dev/")


def main() -> None:
    result, script = sys.argv[1:3]
    read: set[str] = set()
    written: set[str] = set()
    commands: list[list[str]] = []

    def write_list() -> None:
        # An import opens the cached bytecode, and not the source that a user edits.
        for module in list(sys.modules.values()):
            if isinstance(source := getattr(module, "__dict__", {}).get("__file__"), str):
                read.add(source)
        files = [p for p in read - written if not p.startswith(_SYSTEM) and not p.endswith(".pyc")]
        write_json(result, {"files": sorted(filter(os.path.isfile, files)), "commands": commands})

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            is_read = flags & os.O_ACCMODE == os.O_RDONLY
            (read if is_read else written).add(str(Path(os.fsdecode(path)).absolute()))
        elif event in ("subprocess.Popen", "os.exec"):
            commands.append([os.fsdecode(word) for word in arguments[1]])
        if event == "os.exec":
            write_list()

    sys.argv = sys.argv[2:]
    sys.path[0] = str(Path(script).resolve().parent)
    sys.addaudithook(listen)
    try:
        runpy.run_path(script, run_name="__main__")
    finally:
        write_list()


if __name__ == "__main__":
    main()
