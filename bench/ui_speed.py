"""Times the pages of sambatune_ui in Chromium, and fails if one takes over a second to appear.

The run is a copy of the given one, whose sections are repeated until there are 2,000.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from sambatune_ui.app import PAGES

SECTIONS = 2000
MOST_SECONDS = 1.0


def repeat_sections(reports: Path) -> None:
    report = json.loads((reports / "report.json").read_text())
    sections, launches, count = report["sections"], report["launches"], len(report["sections"])
    offsets = range(0, SECTIONS, count)
    report["sections"] = sections * len(offsets)
    report["launches"] = [
        launch
        | {
            "section": launch["section"] + offset,
            "start_cycle": launch["start_cycle"] + offset // count * report["cycles"],
        }
        for offset in offsets
        for launch in launches
    ]
    (reports / "report.json").write_text(json.dumps(report))
    for path in reports.glob("*.csv"):
        header, *rows = csv.reader(path.read_text().splitlines())
        if header[0] in ("section id", "section_id"):
            copies = [[int(row[0]) + offset, *row[1:]] for offset in offsets for row in rows]
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([header, *copies])


def time_page(page: Page, name: str) -> float:
    page.goto(f"/runs/large/{name}")
    page.wait_for_function("() => !document.querySelector('.chart:not(.drawn)')")
    drawn = page.evaluate("performance.now()") / 1e3
    paint = "performance.getEntriesByName('first-contentful-paint')[0]"
    page.wait_for_function(f"() => {paint}")
    appeared = float(page.evaluate(f"{paint}.startTime")) / 1e3
    print(f"{name:10} appears after {appeared:.2f} s, is complete after {drawn:.2f} s")
    return appeared


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder of sambatune")
    run = parser.parse_args().run
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        repeat_sections(shutil.copytree(run, Path(directory, "large")) / "reports")
        command = [sys.executable, "-m", "sambatune_ui", "--directory", directory, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url, user, password = (server.stdout.readline().split()[1] for _ in range(3))
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page(base_url=url, http_credentials={"username": user, "password": password})
                page.goto("/")
                slowest = max(time_page(page, name) for name in PAGES)
            finally:
                server.terminate()
    return 0 if slowest <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
