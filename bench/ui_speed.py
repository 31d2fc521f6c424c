"""Times the pages of sambatune_ui in Chromium, and fails if one takes over a second to appear.

The run is sambatune's, of a generated model with 2,000 sections. A small run is the baseline.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from playwright.sync_api import Page

from openrdu.installation import program_path
from sambatune_ui.app import PAGES

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "python"))

from browsing import open_browser, serving, wait_for_charts

SIZES = {"small": 10, "large": 2000}
MOST_SECONDS = 1.0
REPEATS = 3
WIDTHS = 100


def write_model(path: Path, sections: int) -> None:
    """A chain of products. No two have the same shape, so each is a section of its own at -o0."""
    widths = [8 + index // (2 * WIDTHS) * 2 if index % 2 else 40 + index // 2 % WIDTHS
              for index in range(sections + 1)]  # fmt: skip
    nodes, weights = [], []
    for index in range(sections):
        weight = np.zeros(widths[index : index + 2], np.float32)
        weights.append(numpy_helper.from_array(weight, f"w{index}"))
        nodes.append(helper.make_node("MatMul", [f"x{index}", f"w{index}"], [f"x{index + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{index}", onnx.TensorProto.FLOAT, [64, widths[index]])
        for index in (0, sections)
    )
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [first], [last], weights)), path)


def write_run(root: Path, name: str, sections: int) -> None:
    write_model(root / f"{name}.onnx", sections)
    config = root / f"{name}.yaml"
    config.write_text(f"app: {name}.onnx\ncompile-args: --arch tiny -o0\ntiming-only: true\n")
    command = [program_path("sambatune"), config, "--artifact-root", root, "--no-advice"]
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    (run,) = root.glob(f"sambatune_gen/{name}_*")
    assert json.loads((run / "reports/runtime_perf_info.json").read_text())["sections"] == sections
    run.rename(run.with_name(name))


def time_page(page: Page, path: str) -> tuple[float, float]:
    """Seconds until the text and tables are painted, and until the charts are too."""
    page.goto(path)
    wait_for_charts(page)
    drawn = page.evaluate("performance.now()")
    paint = "performance.getEntriesByName('first-contentful-paint')[0]"
    page.wait_for_function(f"() => {paint}")
    parsed = "performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd"
    return page.evaluate(f"Math.max({paint}.startTime, {parsed})") / 1e3, drawn / 1e3


def median_times(page: Page, path: str) -> tuple[float, float]:
    appears, drawn = zip(*(time_page(page, path) for _ in range(REPEATS)), strict=True)
    return statistics.median(appears), statistics.median(drawn)


def time_pages(directory: Path) -> float:
    """Returns the longest that a page of the large run takes to appear."""
    slowest = 0.0
    print(f"Median seconds of {REPEATS} loads\npage        appears  baseline  ratio  with charts")
    with serving("--directory", directory) as server, open_browser(server) as browser:
        page = browser.new_page()
        for name in PAGES:
            baseline, _ = median_times(page, f"/runs/small/{name}")
            appears, drawn = median_times(page, f"/runs/large/{name}")
            print(
                f"{name:10} {appears:8.2f} {baseline:9.2f} {appears / baseline:6.1f} {drawn:12.2f}"
            )
            slowest = max(slowest, appears)
    return slowest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep and reuse the runs there")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        root = keep or Path(scratch)
        root.mkdir(exist_ok=True)
        for name, sections in SIZES.items():
            if not (root / "sambatune_gen" / name).exists():
                write_run(root, name, sections)
        return 0 if time_pages(root) <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
