"""sambatune_ui, in Chromium and over HTTP. Nothing here needs PyTorch."""

import base64
import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from sambatune_ui.app import PAGES, create_app
from sambatune_ui.blocks import ROWS_PER_PAGE, Table, duration

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("SN_BIN", ROOT / "build" / "bin")).resolve()
UI = [sys.executable, "-m", "sambatune_ui"]
MARKUP = '<a href="x"><b>'
PATIENCE_MS = 120_000


def write_run(folder, scratch):
    """With a section per operator, so that there are several to tell apart."""
    config = {
        "app": str(ROOT / "examples" / "digits" / "digits.pt2"),
        "compile-args": "--arch tiny -o0",
        "compiler-sweep-parameters": {"graphamp-preset": ["mp0", "mp4"]},
    }
    (scratch / "digits.yaml").write_text(json.dumps(config))
    flags = ["--artifact-root", scratch, "--timing-only", "--no-advice"]
    subprocess.run([TOOLS / "sambatune", scratch / "digits.yaml", *flags], check=True)
    (run,) = (scratch / "sambatune_gen").iterdir()
    run.rename(folder)


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds the run `good`, and `markup`, in which a section has a name like HTML."""
    directory = tmp_path_factory.mktemp("runs")
    write_run(directory / "good", tmp_path_factory.mktemp("scratch"))
    reports = shutil.copytree(directory / "good", directory / "markup") / "reports"
    replace(reports / "report.json", '"section_3"', json.dumps(MARKUP))
    replace(reports / "section_report.csv", "section_3", '"' + MARKUP.replace('"', '""') + '"')
    return directory


@pytest.fixture(scope="module")
def report(directory):
    return json.loads((directory / "good" / "reports" / "report.json").read_text())


@contextlib.contextmanager
def serving(*arguments, **options):
    command = [*UI, "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield dict(process.stdout.readline().split() for _ in range(3))
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(directory):
    with serving("--directory", directory) as printed:
        yield printed


@pytest.fixture(scope="module")
def browser(server):
    chromium = shutil.which("chromium")
    assert chromium, "there is no chromium on PATH; scripts/setup.sh --python installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        login = {"username": server["User:"], "password": server["Password:"]}
        context = playwright.chromium.launch(executable_path=chromium).new_context(
            base_url=server["URL:"], http_credentials=login
        )
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def page(browser, server):
    """Fails the test on a console error, or on a request to another server."""
    page, errors, requests = browser.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(server["URL:"]) for url in requests)


@pytest.fixture
def copy(directory, tmp_path):
    """A run `other` that a test may spoil, beside `good`."""
    shutil.copytree(directory / "good", tmp_path / "runs" / "good")
    return shutil.copytree(directory / "good", tmp_path / "runs" / "other")


@pytest.fixture
def get(copy):
    client = create_app(copy.parent, "secret").test_client()
    return lambda path: client.get(path, auth=("admin", "secret"), buffered=True)


def wait_for_charts(page):
    page.wait_for_load_state()
    expect(page.locator(".chart:not(.drawn)")).to_have_count(0)


def column(page, table, index):
    return page.locator(f"#{table} tbody td:nth-child({index})").all_inner_texts()


def test_every_page_draws_in_a_narrow_window(page):
    page.set_viewport_size({"width": 400, "height": 800})
    for name, (title, _) in PAGES.items():
        page.goto(f"/runs/good/{name}")
        wait_for_charts(page)
        assert page.locator("h1").inner_text() == title
        assert not {"Damaged", "Not recorded"} & set(page.locator("h2").all_inner_texts()), name
        assert page.locator(".chart").count() == page.locator(".chart:has(.point)").count(), name
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, name


def test_clicks_lead_from_the_slowest_section_to_its_source_line(page, report):
    slowest = max(report["sections"], key=lambda section: section["execution_cycles"])
    page.goto("/")
    page.get_by_role("link", name="good").click()
    for target in "**/stages?*", "**/stack?*":
        wait_for_charts(page)
        # Plotly takes clicks on a layer above the bars.
        page.locator(".chart .point").first.click(force=True)
        page.wait_for_url(target)
    operator = slowest["operators"][0]
    assert page.locator("h2").inner_text() == f"What became of {operator['source']}"
    assert operator["op_type"] in page.locator("#stack").inner_text()
    assert page.locator("#stack tbody tr").count() < len(report["sections"])


def test_tables_sort_and_filter_and_the_link_keeps_both(page, report):
    page.goto("/runs/good/stack")
    page.get_by_role("link", name="section id", exact=True).click()
    page.get_by_label("Filter").fill("RELU")
    page.keyboard.press("Enter")
    page.wait_for_url("**/*filter=RELU*")
    page.reload()
    wanted = [
        str(index)
        for index, section in enumerate(report["sections"])
        if section["operators"][0]["op_type"] == "relu"
    ]
    assert len(wanted) > 1
    assert column(page, "stack", 1) == wanted[::-1]


def test_two_runs_side_by_side_and_names_stay_text(page, report):
    page.goto("/")
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url("**/compare?*")
    wait_for_charts(page)
    assert column(page, "summary", 3)[:2] == [duration(report["seconds"]).text, "100.0%"]
    assert "section_3" in column(page, "sections", 1)
    assert MARKUP in column(page, "sections", 4)
    assert any("| <a href" in label for label in page.locator(".ytick").all_text_contents())
    assert page.locator("b, .ytick a").count() == 0


def test_no_page_holds_a_name_as_markup(directory):
    client = create_app(directory, "secret").test_client()
    for name in PAGES:
        text = client.get(f"/runs/markup/{name}?section=3", auth=("admin", "secret")).text
        assert "<b>" not in text


def test_advice_is_listed_best_first_with_what_it_replaces_and_costs(copy, get):
    path = copy / "reports" / "analysis" / "summary.json"
    advice = {"why": "", "seconds_before": 4, "changes_numerics": False, "needs_more_chips": False}
    lists = {
        "Advice": [advice | {"flags": ["--bf16"], "seconds_after": 3, "changes_numerics": True}],
        "Replacements": [advice | {"flags": ["-o3"], "replaces": ["-o0"], "seconds_after": 1}],
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | lists))
    wanted = "-o3 in place of -o0.*75.0%.*--bf16.*25.0%.*changes the numerics"
    assert re.search(wanted, get("/runs/other/overview").text, re.DOTALL)


def test_long_tables_have_pages_and_sort_by_value():
    table = Table("", "t", ["time"], [[duration(index * 1e-5)] for index in range(250)] + [[None]])
    view = table.view({"t.sort": "time", "t.order": "down", "t.page": "2"})
    assert (view.pages, len(view.rows), view.rows[0][0].text) == (3, ROWS_PER_PAGE, "1.49 ms")
    assert table.view({"t.sort": "time", "t.order": "down", "t.page": "9"}).rows[-1][0].text == ""
    assert table.view({"t.sort": "none", "t.page": "x"}).page == 1


@pytest.mark.parametrize(
    "path",
    ["/", "/static/ui.js", "/plotly.min.js", "/runs/good/host", "/runs/good/files/run.json"],
)
def test_nothing_is_served_without_the_password(server, path):
    def status(login):
        headers = {"Authorization": b"Basic " + base64.b64encode(login.encode())} if login else {}
        address = urlsplit(server["URL:"]).netloc
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request("HEAD", path, headers=headers)
            return connection.getresponse().status

    password = server["Password:"]
    logins = [None, "admin:", "admin:é", f"guest:{password}", f"admin:{password}"]
    assert [status(login) for login in logins] == [401, 401, 401, 401, 200]


def test_nothing_is_served_from_outside_the_directory(copy, get, directory, tmp_path):
    outside = tmp_path / "outside.log"
    outside.write_text("private")
    (copy / "link.log").symlink_to(outside)
    (copy / "test_lists" / "config.yaml").unlink()
    (copy / "test_lists" / "config.yaml").symlink_to(outside)
    (copy.parent / "linked").symlink_to(directory / "good")
    for path in "link.log", "../../outside.log", quote(str(outside), safe=""), "%00", "reports":
        assert get(f"/runs/other/files/{path}").status_code in (308, 404)
    for path in "../files/outside.log", "linked/files/run.json", "linked/overview":
        assert get(f"/runs/{path}").status_code == 404
    assert "private" not in get("/runs/other/overview").text
    picture = get("/runs/other/files/reports/plots/floorplan.section_0.svg")
    assert picture.headers["Content-Security-Policy"].startswith("sandbox;")


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("run.json", '{"format": "openrdu-tun', "/"),
        ("run.json", '{"format": "openrdu-tuning-run", "version": 2}', "/"),
        ("reports/report.json", "", "/"),
        ("reports/report.json", '{"format": "openrdu-report", "version": 1}', "/"),
        ("reports/analysis/summary.json", '{"Overview": 1, "RDU": 2}', "/runs/other/overview"),
        ("reports/section_report.csv", "section_id,calls\n0", "/runs/other/sections"),
        ("reports/section_report.csv", "a,b\n", "/runs/other/sections"),
    ],
)
def test_a_damaged_run_is_marked_and_harms_no_other(copy, get, name, content, place):
    (copy / name).write_text(content)
    assert "damaged" in get(place).text.lower()
    assert get("/compare?first=good&second=other").status_code == 200
    for page in PAGES:
        assert get(f"/runs/other/{page}").status_code == 200
    assert "Damaged" not in get("/runs/good/overview").text


def test_an_unfinished_run_shows_its_failed_step(copy, get):
    shutil.rmtree(copy / "reports")
    step = {"name": "compile", "ok": False, "command": "sn-compile m.pt2", "error": "no such chip"}
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running", "steps": [step]}))
    assert "unfinished" in get("/").text
    overview = get("/runs/other/overview").text
    for text in "Unfinished", "no such chip", "sn-compile m.pt2", "has no reports/report.json":
        assert text in overview
    assert get("/runs/good/stages?section=99").status_code == 404


def test_it_starts_on_loopback_with_a_fresh_password_and_without_pytorch(server, tmp_path):
    (tmp_path / "artifact_root" / "sambatune_gen").mkdir(parents=True)
    environment = os.environ | {"DUMP_ROOT": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
    with (tmp_path / "imports").open("w") as log, serving(env=environment, stderr=log) as printed:
        assert printed["URL:"].startswith("http://127.0.0.1:")
        assert printed["User:"] == "admin"
        assert printed["Password:"] != server["Password:"]
    imported = set(re.findall(r"\| +(\w+)", (tmp_path / "imports").read_text()))
    assert "flask" in imported
    assert not imported & {"torch", "openrdu", "sambaflow", "sambatune"}


def test_a_taken_port_and_a_missing_directory_are_named(server, directory):
    port = urlsplit(server["URL:"]).port
    for folder, message in (directory, f"port {port} is taken"), ("absent", "absent is not a"):
        command = [*UI, "--directory", folder, "--port", str(port)]
        process = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
        assert process.returncode == 1
        assert message in process.stderr
