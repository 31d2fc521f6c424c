"""Writes docs/internals/dialects.md and docs/internals/passes.md from the TableGen files."""

import json
import shutil
import subprocess
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs" / "internals"
DIALECTS = ("Graph", "Flow", "Tile")
NOTICE = (
    "`scripts/ir_reference.py` writes this page from the `.td` files. Only\n"
    "[part of it](../plugins.md#what-a-plugin-may-rely-on) stays the same between releases."
)

Record = dict[str, Any]


class Records:
    """What one TableGen file defines, without what it includes from MLIR."""

    def __init__(self, path: Path) -> None:
        found = shutil.which("llvm-tblgen-22") or shutil.which("llvm-tblgen")
        if not found:
            raise SystemExit("llvm-tblgen is not on the PATH; run scripts/setup.sh")
        tablegen = Path(found).resolve()
        folders = (ROOT, ROOT / "include", tablegen.parent.parent / "include")
        command = [str(tablegen), "--dump-json", *(f"-I{folder}" for folder in folders), str(path)]
        self.all: dict[str, Any] = json.loads(subprocess.check_output(command))

    def of(self, kind: str) -> list[Record]:
        records = (self.all[name] for name in self.all["!instanceof"].get(kind, []))
        return sorted(records, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))

    def own(self, kind: str, member: str, dialect: Record) -> list[Record]:
        return [record for record in self.of(kind) if record[member]["def"] == dialect["!name"]]


def entry(heading: str, record: Record) -> list[str]:
    description = textwrap.dedent(record["description"]).strip()
    return [heading, f"{record['summary']}.", *filter(None, [description])]


def describe_dialect(folder: str) -> list[str]:
    main = ROOT / "dialects" / folder / f"{folder}Ops.td"
    records = Records(main)
    name = folder.lower()
    (dialect,) = (each for each in records.of("Dialect") if each["name"] == name)
    parts = [*entry(f"## {name}", dialect), f"[Why it is so]({name}.md)."]
    further = set((ROOT / "dialects" / folder).glob("*Op*.td")) - {main}
    for file in (records, *map(Records, sorted(further))):
        for record in file.own("Op", "opDialect", dialect):
            parts += entry(f"### `{name}.{record['opName']}`", record)
    for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
        for file in (records, *map(Records, sorted((ROOT / "dialects" / folder).glob("*Attr.td")))):
            for record in file.own(kind, "dialect", dialect):
                parts += entry(f"### `{sigil}{name}.{record['mnemonic']}`", record)
    return parts


def describe_passes(path: Path) -> list[str]:
    records = Records(path)
    parts = [f"## {path.parent.name}"]
    for record in records.of("PassBase"):
        parts += entry(f"### `--{record['argument']}`", record)
        options = (records.all[option["def"]] for option in record["options"])
        if lines := [f"- `{each['argument']}`: {each['description']}" for each in options]:
            parts.append("\n".join(lines))
    return parts


def render() -> dict[Path, str]:
    dialects = ["# Dialects", NOTICE]
    for folder in DIALECTS:
        dialects += describe_dialect(folder)
    passes = ["# Passes", f"{NOTICE} `sn-opt --PASS='OPTION=VALUE'` runs one."]
    for path in sorted(ROOT.glob("include/sn/*/Passes.td")):
        passes += describe_passes(path)
    pages = {"dialects.md": dialects, "passes.md": passes}
    return {FOLDER / name: "\n\n".join(parts) + "\n" for name, parts in pages.items()}


if __name__ == "__main__":
    for page, text in render().items():
        page.write_text(text, encoding="utf-8")
