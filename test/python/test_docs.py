"""The commands that the README and the docs show work, and their links lead somewhere.

A page's `sh` and `python` blocks run in order, in one empty folder that has `examples`, `test`
and the build. A fragment that cannot run takes another tag, such as `text` or `py`. A listing or a
picture that follows `<!-- FILE -->` must be found in that file, once the page's commands have run.
`stdout` is what they printed, and `PAGE:FILE` names another page's file.
"""

import itertools
import os
import re
import runpy
import subprocess
import sys
from importlib import import_module

import pytest

from harness import HANG_SECONDS, ROOT, TOOLS, path_with_tools

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SCRIPT = re.compile(r"^(?:scripts/|\.ci/)\S+", re.MULTILINE)
# These fetch, build, test or measure the project itself, which a test of it cannot do.
DEVELOPMENT_COMMAND = re.compile(
    r"^(scripts/|\.ci/|\.venv/|(git|pip|cmake .*--preset|ctest|ninja|pytest) ).*$", re.MULTILINE
)
LISTING = re.compile(
    r"^<!-- (?:(\S+):)?(\S+) -->\n(?:```\w+\n(.*?)^```|!\[.*?\]\((.*?)\))", re.M | re.S
)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
PAGES = [page for page in MANUAL if BLOCK.search(page.read_text(encoding="utf-8"))]
# Each of their commands imports PyTorch and transformers anew.
SLOW_PAGES = {"apps.md", "cluster.md"}


def check_listings(page, folder):
    """Blanks do not count, and `...` stands for anything."""
    listings = [
        (host, *rest)
        for host in MANUAL
        for source, *rest in LISTING.findall(host.read_text(encoding="utf-8"))
        if (ROOT / source if source else host) == page
    ]
    for host, name, listing, picture in listings:
        actual = (folder / name).read_text(encoding="utf-8")
        shown = (host.parent / picture).read_text(encoding="utf-8") if picture else listing
        rest = "".join(actual.split())
        for piece in "".join(shown.split()).split("..."):
            _, found, rest = rest.partition(piece) if piece else ("", True, rest)
            assert found, f"{host.name} shows {piece[:300]}, but {name} has\n{actual[:5000]}"


def marked(page):
    return pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))


@pytest.mark.parametrize(
    "page", list(map(marked, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_commands_of_page(page, tmp_path):
    for folder in ("examples", "test"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "build").symlink_to(TOOLS.parent)

    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        command = [sys.executable, "-c", code]
        if language == "sh":
            for script in SCRIPT.findall(code):
                assert os.access(ROOT / script, os.X_OK), f"{script} cannot be run"
            runnable = DEVELOPMENT_COMMAND.sub("", code.replace("\\\n", " "))
            command = ["bash", "-eu", "-o", "pipefail", "-c", runnable]
        process = subprocess.run(
            command,
            check=False,
            cwd=tmp_path,
            env={**os.environ, "PATH": path_with_tools()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        assert process.returncode == 0, f"{code}\n{process.stderr}"
        with (tmp_path / "stdout").open("a", encoding="utf-8") as printed:
            printed.write(process.stdout)
    check_listings(page, tmp_path)


def test_the_references_of_the_ir_are_current():
    for page, text in runpy.run_path(str(ROOT / "scripts" / "ir_reference.py"))["render"]().items():
        assert page.read_text(encoding="utf-8") == text, "run scripts/ir_reference.py"


@pytest.fixture
def api_reference(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return import_module("api_reference")


def test_the_api_reference_is_current(api_reference):
    assert api_reference.render() == api_reference.PAGE.read_text(), "run scripts/api_reference.py"


def test_each_public_name_is_exported_where_the_reference_lists_it(api_reference):
    for section in api_reference.render().split("\n## ")[1:]:
        title = section.partition("\n")[0]
        if title == "samba.session":
            continue  # An object, and no module.
        module = import_module(f"sambaflow.{title}" if title.startswith("samba.") else title)
        listed = set(re.findall(r"^- `(\w+)", section, re.MULTILINE))
        assert listed and listed <= set(getattr(module, "__all__", vars(module))), title


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(page):
    """Each link's file, and its anchor or an empty string."""
    found = LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in found]


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    others = (ROOT.glob(f"{folder}/**/README.md") for folder in ("examples", "test"))
    for page in itertools.chain(MANUAL, ROOT.glob("validation/*.md"), *others):
        for target, anchor in links(page):
            assert target.exists(), f"{page} links to {target}"
            assert not anchor or anchor in anchors(target), f"{page} links to {target}#{anchor}"


def test_the_index_lists_every_page():
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(INDEX)} == {INDEX}


def test_pages_that_the_code_names_exist():
    folders = ("bench", "dialects", "include", "lib", "python", "runtime", "scripts", "tools")
    for source in itertools.chain.from_iterable(ROOT.glob(f"{name}/**/*") for name in folders):
        if source.suffix in (".cpp", ".h", ".py", ".td", ".yaml"):
            for path in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text(encoding="utf-8")):
                assert (ROOT / path).exists(), f"{source} names {path}"
