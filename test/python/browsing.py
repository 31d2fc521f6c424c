"""Starts sambatune_ui, and Chromium on it or on a saved page. bench/ and scripts/ use it too."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, Page, sync_playwright

UI = [sys.executable, "-m", "sambatune_ui"]
PATIENCE_MS = 120_000


@contextlib.contextmanager
def serving(*arguments: object, **options: Any) -> Iterator[dict[str, str]]:
    """Gives what the server printed, by its label."""
    command = [*UI, "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout
            yield dict(process.stdout.readline().split() for _ in range(3))
        finally:
            process.terminate()


@contextlib.contextmanager
def _chromium(**options: Any) -> Iterator[BrowserContext]:
    chromium = shutil.which("chromium")
    assert chromium, "there is no chromium on PATH; scripts/setup.sh --python installs it"
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        yield context


def open_browser(server: dict[str, str]) -> contextlib.AbstractContextManager[BrowserContext]:
    login = {"username": server["User:"], "password": server["Password:"]}
    return _chromium(base_url=server["URL:"], http_credentials=login)


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[Page]:
    """Without a network, since a saved page must hold all that it shows."""
    with _chromium(offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        yield page


def wait_for_charts(page: Page) -> None:
    page.wait_for_load_state()
    page.wait_for_function("() => !document.querySelector('.chart:not(.drawn)')")
