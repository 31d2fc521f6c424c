"""sambatune_ui, in Chromium and over HTTP."""

import base64
import contextlib
import html
import http.client
import json
import os
import re
import shutil
import subprocess
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from browsing import UI, open_browser, serving, wait_for_charts
from harness import DIGITS, read_json
from sambatune_ui.app import PAGES, create_app
from sambatune_ui.blocks import ROWS_PER_PAGE, Column, Table
from sambatune_ui.cells import duration, size
from sambatune_ui.charts import LONGEST_LABEL, shorten
from tuning import insights, rows, tune, tune_model, write_config

MARKUP = '<a href="x"><b>'
CALL_TREE = """frame id,caller id,function,source,percent,own percent,seconds
0,,<module>,app.py:1,100,10,0.01
1,0,load_batch,app.py:7,90,90,0.009
"""


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def forget_sizes(run):
    """So that a run whose reports a test has edited does not count as damaged for that."""
    (run / "run.json").write_text(json.dumps(read_json(run / "run.json") | {"file_sizes": {}}))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds `good`, with a section per operator; `markup`, in which one of those has a name like
    HTML and there is a Python profile; and `narrow`, which computes in BF16."""
    directory, scratch = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("scratch")
    text = "compile-args: --arch tiny -o0\ncompiler-sweep-parameters: {seed: [1, 2, wrong]}"
    tune(scratch, write_config(scratch, text), "--timing-only").rename(directory / "good")
    narrow = tune_model(scratch, "--arch tiny -o0 --graphamp-preset mp4", "--no-advice")
    narrow.rename(directory / "narrow")

    reports = shutil.copytree(directory / "good", directory / "markup") / "reports"
    replace(reports / "section_report.csv", "section_3", '"' + MARKUP.replace('"', '""') + '"')
    for name in "section_3", "relu", "map1":
        replace(reports / "hypersections/3.json", name, json.dumps(MARKUP)[1:-1])
    replace(reports / "sources.json", "self.", "<b>")
    (reports / "python_report.csv").write_text(CALL_TREE)
    forget_sizes(directory / "markup")
    return directory


@pytest.fixture(scope="module")
def report(directory):
    return read_json(directory / "good" / "reports" / "report.json")


@pytest.fixture(scope="module")
def server(directory):
    with serving("--directory", directory) as printed:
        yield printed


@pytest.fixture(scope="module")
def browser(server):
    with open_browser(server) as context:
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


def column(page, table, index):
    return page.locator(f"#{table} tbody td:nth-child({index})").all_inner_texts()


def test_headline_and_comparison_have_the_hosts_time(copy, get):
    file = copy / "reports" / "runtime_perf_info.json"
    file.write_text(json.dumps(read_json(file) | {"python_seconds": 0.5}))
    forget_sizes(copy)
    assert duration(0.5).text in get("/runs/other/overview").text
    assert duration(0.5).text in get("/compare?first=good&second=other").text


def test_every_page_draws_in_a_narrow_window(page):
    page.set_viewport_size({"width": 400, "height": 800})
    for name, (title, _) in PAGES.items():
        page.goto(f"/runs/{'markup' if name == 'python' else 'good'}/{name}")
        wait_for_charts(page)
        assert page.locator("h1").inner_text() == title
        assert not {"Damaged", "Not recorded"} & set(page.locator("h2").all_inner_texts()), name
        drawn = page.locator(".chart:has(.point, .js-line, .slice)")
        assert page.locator(".chart").count() == drawn.count(), name
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, name


def test_clicks_lead_from_the_slowest_section_to_its_line_of_python(page, report):
    slowest = max(report["sections"], key=lambda section: section["execution_cycles"])
    page.goto("/")
    page.get_by_role("link", name="good").click()
    for target in "**/stages?*", "**/stack?*":
        wait_for_charts(page)
        # Plotly takes clicks on a layer above the bars.
        page.locator(".chart .point").first.click(force=True)
        page.wait_for_url(target)
    operator = slowest["operators"][0]
    assert page.locator(".Excerpt h2").inner_text() == "{source}: {op_type}".format(**operator)
    file, number = operator["source"].split(":")
    line = DIGITS.with_name(file).read_text().splitlines()[int(number) - 1]
    assert page.locator("mark").text_content() == line
    assert f"flow.section @{slowest['name']} " in page.locator(".Layer pre").first.text_content()


def test_the_gap_page_lists_the_steps_causes_and_gains(page, report):
    page.goto("/runs/good/gap")
    causes = {cause for cause, seconds in report["gap"].items() if seconds > 1e-12}
    assert set(column(page, "step-gap", 1)) == {"bound", *causes}
    best = min(report["what_if"], key=report["what_if"].get)
    assert column(page, "step-what-if", 1)[0] == best.replace("_", " ")
    assert column(page, "section-gap", 1)[0] == "bound"


def test_timeline_shows_the_firings_of_the_chosen_section(page, report):
    page.goto("/runs/good/timeline")
    page.get_by_label("section").select_option("1")
    page.wait_for_url("**/timeline?section=1")
    expect(page.locator(".Chooser h2")).to_contain_text("section_1:")
    wait_for_charts(page)
    stages, chart = report["sections"][1]["stages"], page.locator(".chart").last
    labels = [label.strip() for label in chart.locator(".ytick").all_text_contents()]
    assert labels == [stage["name"] for stage in stages]
    assert chart.locator(".scatterlayer .js-line").count() == sum(
        stage["firings"] for stage in stages
    )


def test_a_launch_takes_a_click_anywhere_on_its_bar(page, directory):
    launches = rows(directory / "good", "launch_report.csv")
    index = max(range(len(launches)), key=lambda i: float(launches[i]["execution (sec)"]))
    page.set_viewport_size({"width": 1500, "height": 900})
    for part in 0.25, 0.7:
        page.goto("/runs/good/timeline")
        wait_for_charts(page)
        bar = page.locator(".chart .trace").first.locator(".js-line").nth(index).bounding_box()
        page.mouse.click(bar["x"] + part * bar["width"], bar["y"] + bar["height"] / 2)
        page.wait_for_url(f"**/timeline?section={launches[index]['section id']}")


def test_the_section_menu_keeps_the_focus_and_agrees_with_the_page_after_back(page):
    def expect_section(number):
        expect(page.locator(".Chooser h2")).to_contain_text(f"section_{number}:")
        expect(menu).to_have_value(number)
        expect(page.get_by_role("link", name="Floor plan")).to_have_attribute(
            "href", re.compile(f"section={number}$")
        )

    page.goto("/runs/good/stages")
    menu = page.get_by_label("section", exact=True)
    first, second, third = (x.get_attribute("value") for x in menu.locator("option").all()[:3])
    page.goto(f"/runs/good/stages?section={first}")
    page.evaluate("window.wasNotReloaded = true")
    menu.focus()
    for number in second, third:
        page.keyboard.press("ArrowDown")
        expect_section(number)
    expect(menu).to_be_focused()
    page.go_back()
    expect_section(second)
    assert page.evaluate("window.wasNotReloaded")
    page.get_by_role("link", name="Files").click()
    page.go_back()
    expect_section(second)
    page.go_back()
    expect_section(first)


def test_the_menus_of_a_comparison_agree_with_it_after_back(page):
    page.goto("/compare?first=good&second=narrow")
    for name in "markup", "narrow":
        page.get_by_label("second").select_option(name) if name == "markup" else page.go_back()
        expect(page.locator("#summary th").last).to_have_text(f"B: {name}")
        expect(page.get_by_label("second")).to_have_value(name)


def test_the_heat_map_has_every_unit_and_leads_to_its_source(page, report):
    section = report["sections"][0]
    page.goto("/runs/good/floorplan?section=0")
    wait_for_charts(page)
    counts = [each.locator(".point").count() for each in page.locator(".chart .trace").all()]
    units = [section[kind] for kind in ("pcus", "pmus", "address_generators")]
    assert counts == [*units, len(section["links"])]
    page.locator(".chart .point").first.click(force=True)
    page.wait_for_url("**/stack?section=0&stage=*")


def test_the_overview_leads_with_the_sweep_and_counts_its_diagnoses(page, directory, report):
    (best,) = (point for point in rows(directory / "good", "sweep.csv") if point["best"])
    page.goto("/")
    assert f"best of 3: seed={best['seed']}" in page.locator("#runs").inner_text()
    page.goto("/runs/good/overview")
    assert page.locator("section").first.locator("code").inner_text() == f"--seed {best['seed']}"
    assert report["expected_error"]["text"] in page.locator(".Facts").inner_text()
    found = [each["text"] for each in insights(directory / "good")["Diagnoses"]]
    page.get_by_role("link", name=f"All {len(found)} diagnoses").click()
    page.wait_for_url("**/diagnoses")
    assert column(page, "diagnoses", 2) == found


def test_the_roofline_names_every_section(page, report):
    page.goto("/runs/good/roofline")
    wait_for_charts(page)
    labelled, others = page.locator(".textpoint").all_text_contents(), column(page, "others", 1)
    assert labelled
    assert others
    assert sorted(labelled + others) == sorted(section["name"] for section in report["sections"])


def test_a_filter_finds_a_section_by_any_of_its_operators(copy, get):
    replace(copy / "reports/stack_report.csv", ",relu,", ",softsign,")
    forget_sizes(copy)
    count = sum(row["op_type"] == "softsign" for row in rows(copy, "stack_report.csv"))
    assert count > 0
    assert f"<span>{count} of " in get("/runs/other/sections?sections.filter=softsign").text


def test_memory_and_the_parts_of_a_step_are_explained(copy, get):
    weights = read_json(copy / "reports/compile.json")["memory"]["weights"]
    assert size(weights).text in get("/runs/other/memory").text
    host = html.unescape(get("/runs/other/host").text)
    assert "of the whole step, with the host" in host
    assert "Loading each launch's arguments" in host
    assert "of the RDU's time" in html.unescape(get("/runs/other/sections").text)


def test_long_labels_stay_different():
    start = "--optimization-rules /a/long/folder/of/rule/files/"
    names = [f"{start}{name}.yaml, {seed}" for name in ("x", "y" * 40) for seed in (1, 2)]
    labels = shorten([*names, "short"])
    assert len(set(labels)) == 5
    assert max(map(len, labels)) <= LONGEST_LABEL + 4


def test_a_report_that_is_cut_at_a_line_is_marked_on_every_page(copy, get):
    file = copy / "reports/source_report.csv"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:2]))
    for name in PAGES:
        assert "source_report.csv has" in get(f"/runs/other/{name}").text
    assert "<table>" not in get("/runs/other/source").text
    compared = get("/compare?first=good&second=other").text
    assert "B: other is damaged" in compared
    assert "<table>" not in compared


def test_a_wrong_address_has_a_way_back(get):
    for path, text, link in (
        ("/nowhere", "no page at this address", "/"),
        ("/runs/gone/overview", "no run named", "/"),
        ("/runs/good/nothing", "has no page", "/runs/good/overview"),
    ):
        answer = get(path)
        assert answer.status_code == 404
        assert text in answer.text
        assert f'<a href="{link}">Back to' in answer.text


def test_the_directory_may_be_one_run(copy):
    listed = create_app(copy, "secret").test_client().get("/", auth=("admin", "secret")).text
    assert "1 of 1 rows" in listed
    assert "/runs/other/overview" in listed


def test_tables_sort_and_filter_and_the_link_keeps_both(page, directory):
    page.goto("/runs/good/sections")
    page.locator("#sections").get_by_role("link", name="section", exact=True).click()
    page.get_by_label("Filter Section report").fill("TRAIN.py:33")
    page.keyboard.press("Enter")
    page.wait_for_url("**/*filter=TRAIN*")
    page.get_by_role("link", name="All columns").click()
    page.wait_for_url("**/*columns=all*")
    page.reload()
    sections = rows(directory / "good", "section_report.csv")
    wanted = [row["section name"] for row in sections if "train.py:33" in row["source"]]
    assert 1 < len(wanted) < len(sections)
    assert column(page, "sections", 1) == wanted[::-1]
    assert page.locator("#sections th").count() == len(sections[0]) + 2


def test_two_runs_are_matched_by_section_and_by_line(page, directory):
    page.goto("/")
    page.get_by_label("first", exact=True).select_option("good")
    page.get_by_label("second").select_option("narrow")
    page.get_by_role("button", name="Compare").click()
    page.wait_for_url("**/compare?*")
    wait_for_charts(page)
    before, after = (
        {row["label"]: row["measured latency (sec)"] for row in rows(run, "section_report.csv")}
        for run in (directory / "good", directory / "narrow")
    )
    label, *times, change = (column(page, "section", index)[0] for index in (1, 2, 3, 4))
    assert times == [duration(before[label]).text, duration(after[label]).text]
    assert change == duration(float(after[label]) - float(before[label])).text
    assert "train.py:31" in column(page, "source", 1)


def test_names_stay_text(page, directory):
    page.goto("/runs/markup/sections")
    wait_for_charts(page)
    assert MARKUP in column(page, "sections", 1)
    assert any(MARKUP in label for label in page.locator(".ytick").all_text_contents())
    assert page.locator("b, .ytick a").count() == 0
    client = create_app(directory, "secret").test_client()
    paths = [f"/runs/markup/{name}?section=3" for name in PAGES]
    for path in [*paths, "/compare?first=good&second=markup"]:
        assert "<b>" not in client.get(path, auth=("admin", "secret")).text


def test_advice_is_listed_best_first_with_its_costs(directory, page):
    page.goto("/runs/good/overview")
    advice = insights(directory / "good")["Advice"]
    shown = page.locator("#advice .finding").all_inner_texts()
    assert len(shown) == len(advice) > 1
    for each, text in zip(advice, shown, strict=True):
        assert " ".join(each["flags"]) in text
        assert duration(each["seconds_after"]).text in text
        assert each["changes_numerics"] == ("changes the numerics" in text)
        assert each["accuracy"] in text
        assert each["needs_more_chips"] == ("needs more chips" in text)


def test_long_tables_have_pages_and_sort_by_value():
    times = [{"time": index * 1e-5} for index in range(120)] + [{"time": ""}]

    def view(**query):
        columns = [Column("time", "time", duration)]
        return Table("", "t", columns, times, {f"t.{key}": value for key, value in query.items()})

    second = view(sort="time", order="down", page="2")
    assert (second.pages, len(second.cells)) == (3, ROWS_PER_PAGE)
    assert second.cells[0][0].text == "690 µs"
    assert view(sort="time", order="down", page="9").cells[-1][0].text == ""
    assert view(sort="none", page="x").page == 1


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
        (
            "reports/runtime_perf_info.json",
            '{"format": "openrdu-performance"}',
            "/runs/other/roofline",
        ),
        ("reports/analysis/summary.json", '{"Overview": 1, "RDU": 2}', "/runs/other/host"),
        ("reports/section_report.csv", "section_id,calls\n0", "/runs/other/sections"),
        ("reports/section_report.csv", "a,b\n", "/runs/other/sections"),
        ("reports/hypersections/0.json", "[]", "/runs/other/stack?section=0"),
        ("reports/report.json", "", "/runs/other/overview"),
    ],
)
def test_a_damaged_run_is_marked_and_harms_no_other(copy, get, name, content, place):
    assert "damaged" not in get(place).text.lower()
    (copy / name).write_text(content)
    assert "damaged" in get(place).text.lower()
    assert "hypersections" in name or get("/").text.count(">damaged<") == 1
    assert get("/compare?first=good&second=other").status_code == 200
    for page in PAGES:
        assert get(f"/runs/other/{page}").status_code == 200
    assert "Damaged" not in get("/runs/good/overview").text


def test_an_unfinished_run_shows_its_failed_step(copy, get):
    shutil.rmtree(copy / "reports")
    step = {"name": "compile", "ok": False, "command": "sn-compile m.pt2", "error": "no such chip"}
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running", "steps": [step]}))
    forget_sizes(copy)
    assert ">unfinished<" in get("/").text
    overview = get("/runs/other/overview").text
    for text in (
        "Unfinished",
        "no such chip",
        "sn-compile m.pt2",
        "has no reports/runtime_perf_info.json",
    ):
        assert text in overview
    compared = get("/compare?first=other&second=good").text
    assert "A: other has no figures" in compared
    assert "no such chip" in compared
    assert get("/runs/good/stages?section=99").status_code == 404


def test_it_starts_on_loopback_with_a_fresh_password_and_without_pytorch(server, tmp_path):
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
