"""A replay as a page that needs no network."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from openrdu import _native, pages
from openrdu.pages import Chart, axis
from openrdu.serving.presenting import LATENCIES, Report, describe
from openrdu.serving.service import Service

_REPLICAS_DRAWN = 8


def _lines(lines: Iterable[tuple[str, Any, Any]], x: Chart, y: Chart, **style: object) -> Chart:
    data = [{"name": name, "x": xs, "y": ys, "mode": "lines", **style} for name, xs, ys in lines]
    return {"data": data, "layout": {"xaxis": x, "yaxis": y}}


def _trade_off(service: Service, most: int) -> Chart:
    batches = [*(1 << power for power in range((most - 1).bit_length())), most]
    points = {batch: service.summarize_at_once(batch) for batch in batches}
    points = {batch: each for batch, each in points.items() if each["mean_tpot_ms"]}
    speeds = [1e3 / each["mean_tpot_ms"] for each in points.values()]
    rates = [each["output_throughput"] / service.chips for each in points.values()]
    return _lines(
        [("", speeds, rates)],
        axis("Tokens a second, for a user", rangemode="tozero"),
        axis("Tokens a second, from a chip", rangemode="tozero"),
        mode="lines+markers+text",
        text=list(map(str, points)),
        textposition="top right",
    )


def write(path: Path, service: Service, replay: _native.Replay, report: Report) -> None:
    args, course = service.job.args, json.loads(replay.course_json())
    replicas = {
        f"replica {number}": list(zip(*moments, strict=True))
        for number, moments in enumerate(course["replicas"][:_REPLICAS_DRAWN])
        if moments
    }
    counts = [
        (f"{name}, {what}", columns[0], columns[index])
        for name, columns in replicas.items()
        for index, what in ((1, "waiting"), (2, "running"))
    ]
    caches = [(name, columns[0], columns[3]) for name, columns in replicas.items()]
    latencies = [
        (title, course["percentiles"], course["latencies"][key]) for key, title in LATENCIES.items()
    ]
    time = axis("Time (s)")
    pages.write(
        path,
        "serving/report.html.jinja",
        title=f"{', '.join([args.model, *args.more_models])} on {report['arch']}, predicted",
        summary=describe(report, args.percentile),
        latencies=_lines(latencies[:-1], axis("Percentile"), axis("ms", type="log")),
        course=[
            _lines(counts, time, axis("Requests", rangemode="tozero")),
            _lines(caches, time, axis("Cache on a chip (bytes)", exponentformat="SI")),
        ],
        trade_off=_trade_off(service, report["max_batch_size"]),
    )
