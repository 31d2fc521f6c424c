"""Figures for plotly.js, as plain data."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sambatune_ui.blocks import Chart

COLOURS = ["#2b6cb0", "#e8a33d", "#c8553d", "#7a8b99", "#4c956c"]
MOST_BARS = 25
LONGEST_LABEL = 28
ARROWS = {
    "east": ("triangle-right", 0.35, 0),
    "west": ("triangle-left", -0.35, 0),
    "north": ("triangle-up", 0, -0.35),
    "south": ("triangle-down", 0, 0.35),
}


class Point(NamedTuple):
    name: str
    x: float
    y: float
    link: str


class Span(NamedTuple):
    track: str
    kind: str
    start: float
    length: float
    link: str


def plain(text: str) -> str:
    """Plotly reads some HTML tags in labels, links among them."""
    return html.escape(text, quote=False)


def layout(height: int, x: dict[str, Any], y: dict[str, Any], **more: object) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "colorway": COLOURS,
        "hovermode": "closest",
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": {"automargin": True, **x},
        "yaxis": {"automargin": True, **y},
        **more,
    }


def titled(text: str, **more: object) -> dict[str, Any]:
    return {"title": {"text": text}, **more}


def rows_axis(names: Sequence[str]) -> dict[str, Any]:
    """Rows are numbered, since names may repeat or look like numbers."""
    cut = [
        name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…" for name in names
    ]
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [plain(name) + " " for name in cut],
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


def bars(
    title: str,
    unit: str,
    names: Sequence[str],
    series: Mapping[str, Sequence[float | None]],
    links: Sequence[str] = (),
    mode: str = "stack",
) -> Chart:
    if len(names) > MOST_BARS:
        title += f" (the first {MOST_BARS} of {len(names)})"
    names = names[:MOST_BARS]
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": plain(label),
            "x": values[:MOST_BARS],
            "y": list(range(len(names))),
            "customdata": links[:MOST_BARS],
            "hovertext": [plain(name) for name in names],
            "hoverinfo": "x+text+name" if len(series) > 1 else "x+text",
        }
        for label, values in series.items()
    ]
    height = 120 + 26 * len(names)
    return Chart(title, data, layout(height, titled(unit), rows_axis(names), barmode=mode))


def roofline(points: Sequence[Point], flops_per_second: float, bytes_per_second: float) -> Chart:
    ridge = flops_per_second / bytes_per_second
    intensities = [ridge, *(point.x for point in points)]
    low, high = min(intensities) / 4, max(intensities) * 4
    sections = {
        "name": "sections",
        "mode": "markers",
        "marker": {"size": 11},
        "x": [point.x for point in points],
        "y": [point.y for point in points],
        "text": [plain(point.name) for point in points],
        "customdata": [point.link for point in points],
    }
    roof = {
        "name": "off-chip bandwidth and BF16 peak",
        "mode": "lines",
        "hoverinfo": "skip",
        "x": [low, ridge, high],
        "y": [low * bytes_per_second, flops_per_second, flops_per_second],
    }
    x = titled("FLOP per off-chip byte", type="log", dtick=1)
    y = titled("predicted FLOP/s", type="log", dtick=1, tickformat="~s")
    return Chart("Sections under the roof", [sections, roof], layout(480, x, y))


def timeline(title: str, spans: Sequence[Span]) -> Chart:
    """With a row per track while they are few, else all in one row."""
    tracks = list(dict.fromkeys(span.track for span in spans))
    rows = {track: row for row, track in enumerate(tracks)} if len(tracks) <= MOST_BARS else {}
    data = []
    for kind in dict.fromkeys(span.kind for span in spans):
        own = [span for span in spans if span.kind == kind]
        data.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": kind,
                "base": [span.start for span in own],
                "x": [span.length for span in own],
                "y": [rows.get(span.track, 0) for span in own],
                "hovertext": [plain(span.track) for span in own],
                "hoverinfo": "text+name",
                "customdata": [span.link for span in own],
            }
        )
    names = list(rows) or ["launches"]
    axes = titled("predicted µs"), rows_axis(names)
    return Chart(title, data, layout(140 + 26 * len(names), *axes, barmode="overlay"))


def congestion(links: Sequence[Mapping[str, Any]]) -> Chart:
    """An arrow beside its switch for each link."""
    arrows = [ARROWS[link["direction"]] for link in links]
    trace = {
        "mode": "markers",
        "x": [link["column"] + arrow[1] for link, arrow in zip(links, arrows, strict=True)],
        "y": [link["row"] + arrow[2] for link, arrow in zip(links, arrows, strict=True)],
        "text": [f"{link['utilization']:.1%} busy" for link in links],
        "hoverinfo": "text",
        "marker": {
            "symbol": [arrow[0] for arrow in arrows],
            "size": 18,
            "color": [link["utilization"] for link in links],
            "cmin": 0,
            "cmax": 1,
            "colorscale": [[0, COLOURS[0]], [0.5, COLOURS[1]], [1, COLOURS[2]]],
            "colorbar": {"tickformat": ".0%", "thickness": 12},
        },
    }
    x = titled("switch column", dtick=1, zeroline=False)
    y = titled("switch row", dtick=1, zeroline=False, autorange="reversed")
    return Chart("Congestion: how busy the busiest links are", [trace], layout(360, x, y))
