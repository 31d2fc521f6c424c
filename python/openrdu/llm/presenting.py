"""Plans as text, and as a chart of latency against throughput."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from xml.sax.saxutils import escape

from openrdu._native import format_bytes, format_joules, format_seconds

Plan = Mapping[str, Any]

_SETTINGS = {
    "n_chips": "chips",
    "batch_size": "batch",
    "input_tokens": "input",
    "output_tokens": "output",
}
_TIMES = {
    "time_to_first_token_seconds": "first token",
    "seconds_per_output_token": "each further token",
    "seconds": "whole request",
    "seconds_per_step": "training step",
}
_MEMORY = {"weight_bytes_per_chip": "weights a chip", "cache_bytes_per_chip": "cache a chip"}


def _energy(plan: Plan) -> dict[str, str]:
    title, key = (
        ("energy a step", "joules")
        if "seconds_per_step" in plan
        else ("energy a token", "joules_per_output_token")
    )
    return {title: format_joules(plan[key])}


def _figures(plan: Plan) -> dict[str, str]:
    return {
        **{title: format_seconds(plan[key]) for key, title in _TIMES.items() if key in plan},
        "tokens a second": f"{plan['tokens_per_second']:,.1f}",
        **_energy(plan),
        **{title: format_bytes(plan[key]) for key, title in _MEMORY.items() if key in plan},
    }


def _start(plan: Plan) -> dict[str, str]:
    """An answer's times count from when its prompt is read."""
    start = plan.get("start_seconds")
    return {} if start is None else {"starts after": format_seconds(start)}


def _settings(plan: Plan, keys: Sequence[str] = tuple(_SETTINGS)) -> str:
    return ", ".join(f"{_SETTINGS[key]} {plan[key]}" for key in keys if key in plan)


def _notes(plans: Sequence[Plan]) -> list[str]:
    causes = dict.fromkeys(cause for plan in plans for cause in plan["overstated"])
    notes = [f"Too high, beyond the expected error: {cause}" for cause in causes]
    if parts := plans[0].get("left_out"):
        notes.append(f"Only the text model is planned; left out: {', '.join(parts)}")
    return notes


def _describe_memory(memory: Mapping[str, Any]) -> list[str]:
    lines = ["  on the fullest chip"]
    for kind in memory["ddr"]:
        places = [
            f"{format_bytes(memory[place][kind])} in {place.upper()}"
            for place in ("hbm", "ddr")
            if memory[place][kind]
        ]
        lines.append(f"    {kind.replace('_', ' '):<18}{', '.join(places) or 'none'}")
    return lines


def describe(plan: Plan) -> str:
    lines = [f"Predicted for {plan['arch']}: {_settings(plan)}"]
    if plan["idle_chips"]:
        lines.append(f"  {'idle chips':<20}{plan['idle_chips']}")
    if "padded_tokens" in plan:
        lines.append(f"  {'padded to':<20}{plan['padded_tokens']} tokens, by the chip's software")
    lines += [f"  {title:<20}{text}" for title, text in _figures(plan).items()]
    if speculation := plan.get("speculation"):
        lines.append(
            f"  {'speculation':<20}{speculation['speedup']:.2f} times as fast, with "
            f"{speculation['acceptance']:.0%} of {speculation['draft_tokens']} tokens accepted"
        )
    lines += _describe_memory(plan["memory"]) if "memory" in plan else []
    for name, phase in plan["phases"].items():
        in_ddr = f", {format_bytes(phase['ddr_bytes'])} through DDR" if phase["ddr_bytes"] else ""
        lines.append(
            f"  {name + ' bound by':<20}{plan['bound_by'][name]}: {phase['flops_percent']:.0f} % "
            f"of peak FLOP/s, {phase['bandwidth_percent']:.0f} % of memory bandwidth{in_ddr}"
        )
        if plan["pipeline_stages"] > 1:
            lines.append(f"  {name + ' bubble':<20}{phase['waiting_percent']:.0f} % of the time")
    lines.append(f"  {'expected error':<20}{plan['expected_error']['text']}")
    return "\n".join([*lines, *_notes([plan])])


def describe_answers(answers: Sequence[Plan], seconds: float) -> str:
    if len(answers) == 1:
        return describe(answers[0])
    way = "as one batch" if answers[0]["batch_size"] > 1 else "one after another"
    total = f"All {len(answers)} prompts, {way}: {format_seconds(seconds)}"
    return f"{tabulate(answers)}\n{total}"


def tabulate(plans: Sequence[Plan]) -> str:
    """A row for each plan that has figures, of which there is at least one."""
    done = [plan for plan in plans if "error" not in plan]
    rows = [
        {title: str(plan[key]) for key, title in _SETTINGS.items() if key in plan}
        | _start(plan)
        | _figures(plan)
        | {f"{name} bound": bound for name, bound in plan["bound_by"].items()}
        for plan in done
    ]
    rows.insert(0, {title: title for title in rows[0]})
    widths = {title: max(len(row[title]) for row in rows) for title in rows[0]}
    lines = [f"Predicted for {done[0]['arch']}"]
    lines += ["  ".join(text.rjust(widths[title]) for title, text in row.items()) for row in rows]
    lines.append(f"Expected error: {done[0]['expected_error']['text']}")
    lines += _notes(done)
    lines += [f"{_settings(plan)}: {plan['error']}" for plan in plans if "error" in plan]
    return "\n".join(lines)


class _Axis:
    """From zero to a round number, between two pixel positions."""

    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        decade = 10.0 ** math.floor(math.log10(max(values) / 5))
        step = next(n * decade for n in (1, 2, 5, 10) if 6 * n * decade >= max(values))
        self.ticks = [index * step for index in range(math.ceil(max(values) / step) + 1)]
        self.start, self.end = start, end

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * value / self.ticks[-1], 1)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def chart(model: str, plans: Sequence[Plan]) -> str:
    """An SVG picture with a point for each plan, named by the settings that vary."""
    plans = [plan for plan in plans if "error" not in plan]
    key = "seconds_per_step" if "seconds_per_step" in plans[0] else "seconds_per_output_token"
    varied = [name for name in _SETTINGS if len({plan.get(name) for plan in plans}) > 1]
    x = _Axis([plan["tokens_per_second"] for plan in plans], 80, 640)
    y = _Axis([plan[key] for plan in plans], 420, 70)
    printable = "".join(filter(str.isprintable, model))
    notes = [f"Expected error: {plans[0]['expected_error']['text']}", *_notes(plans)]
    height = 480 + 18 * len(notes)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" '
        f'font-family="sans-serif" font-size="12"><rect width="860" height="{height}" '
        'fill="white"/>',
        *(_text(20, 486 + 18 * row, note, "start") for row, note in enumerate(notes)),
        _text(430, 24, f"{printable} on {plans[0]['arch']}, predicted"),
        _text(20, 52, f"Time of {_TIMES[key]}", "start"),
        _text(360, 464, "Tokens a second"),
    ]
    for tick in x.ticks:
        parts.append(f'<path d="M{x.at(tick)} {y.start}V{y.end}" stroke="#ddd"/>')
        parts.append(_text(x.at(tick), y.start + 18, f"{tick:,.10g}"))
    for tick in y.ticks:
        parts.append(f'<path d="M{x.start} {y.at(tick)}H{x.end}" stroke="#ddd"/>')
        parts.append(_text(x.start - 8, y.at(tick) + 4, format_seconds(tick), "end"))
    for plan in plans:
        across, down = x.at(plan["tokens_per_second"]), y.at(plan[key])
        parts.append(f'<circle cx="{across}" cy="{down}" r="4" fill="#0072b2"/>')
        parts.append(_text(across + 7, down - 6, _settings(plan, varied), "start"))
    return "\n".join([*parts, "</svg>\n"])
