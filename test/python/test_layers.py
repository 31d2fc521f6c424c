"""Each folder of C++ includes only the layers below it, as the architecture page describes."""

import re
from collections.abc import Iterator

from harness import ROOT

INCLUDE = re.compile(r'^#include ["<]([^">]+)', re.MULTILINE)
FORMATS = {"runtime/Base", "runtime/Arch", "runtime/Program"}
BELOW_SIM = FORMATS | {"runtime/Cost", "runtime/Profile", "runtime/Kernels"}
RUNTIME = {
    "runtime/Base": set(),
    "runtime/Arch": {"runtime/Base"},
    "runtime/Program": FORMATS,
    "runtime/Kernels": FORMATS,
    "runtime/Cost": FORMATS,
    "runtime/Serving": FORMATS | {"runtime/Cost"},
    "runtime/Profile": FORMATS | {"runtime/Cost"},
    "runtime/Node": FORMATS | {"runtime/Profile"},
    "runtime/Sim": BELOW_SIM,
    "runtime/System": BELOW_SIM | {"runtime/Sim"},
    "runtime/Session": BELOW_SIM | {"runtime/Sim", "runtime/System", "runtime/Node"},
    "runtime/Tune": FORMATS | {"runtime/Profile", "runtime/Node"},
}
DIALECTS = {
    "dialects/Graph": FORMATS,
    "dialects/Flow": FORMATS | {"dialects/Graph"},
    "dialects/Tile": FORMATS | {"dialects/Graph", "dialects/Flow"},
}
FOR_EVERY_JOB = FORMATS | set(DIALECTS) | {"lib/Catalog"}
FURTHER = {
    "lib/Emit": {"lib/PlaceRoute"},
    "lib/Streaming": {"lib/Eval"},
    "lib/Partition": {"lib/Streaming"},
}
FREE_OF_MLIR = ("runtime/", "python/", "lib/Catalog/", "lib/Import/", "include/sn/Import/")


def layer_of(path: str) -> str:
    return "/".join(re.sub("^(include/)?sn/", "lib/", path).split("/")[:2])


def includes(*folders: str) -> Iterator[tuple[str, str]]:
    """Each file's path with each header that it names."""
    for folder in folders:
        assert (ROOT / folder).is_dir()
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".h", ".cpp"):
                for header in INCLUDE.findall(file.read_text(encoding="utf-8")):
                    yield file.relative_to(ROOT).as_posix(), header


def may_use(user: str, used: str) -> bool:
    if user in (used, "lib/Driver"):
        return True
    if user.startswith("lib/"):
        return used in FOR_EVERY_JOB | FURTHER.get(user, set())
    return used in (RUNTIME | DIALECTS)[user]


def test_includes_go_only_downward():
    ours = re.compile("(runtime|dialects|sn|lib|tools|python|test)/")
    found = [
        each for each in includes("runtime", "dialects", "include", "lib") if ours.match(each[1])
    ]
    assert found
    assert [each for each in found if not may_use(*map(layer_of, each))] == []


def test_the_runtime_and_the_readers_are_free_of_mlir():
    on_mlir = re.compile("(mlir|llvm|dialects)/|sn/Catalog/IrBuilder")
    found = list(includes(*FREE_OF_MLIR))
    assert found
    assert [each for each in found if on_mlir.match(each[1])] == []
