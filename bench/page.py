"""Makes docs/benchmarks.md and its chart from the results and the prose in page.md."""

import json
import re

from chart import draw_chart, draw_week
from installing import ROOT

RESULTS = ROOT / "bench/results.json"
TEMPLATE = ROOT / "bench/page.md"
PAGE = ROOT / "docs/benchmarks.md"
CHART = ROOT / "docs/benchmarks.svg"
WEEK_CHART = ROOT / "docs/week.svg"
_SLOT = re.compile(r"\{\{([\w-]+)\}\}")


def load_results():
    if not RESULTS.exists():
        return {"machine": {}, "versions": {}, "modules": {}}
    return json.loads(RESULTS.read_text())


def write(results):
    for path, text in render(results).items():
        path.write_text(text)


def render(results):
    """{path: text}. A module with no slot in the template gets a section at the end."""
    modules, template = results["modules"], TEMPLATE.read_text()
    slots = {name: _section(name, section) for name, section in modules.items()}
    slots["other-modules"] = "\n\n".join(
        f"## {name.capitalize()}\n\n{modules[name]['about']}\n\n{slots[name]}"
        for name in sorted(modules.keys() - set(_SLOT.findall(template)))
    )
    slots["missed"] = _missed(modules)
    slots["machine"] = _table(["", ""], (results["machine"] | results["versions"]).items())
    charts = {CHART: draw_chart(modules.get("speed", {}).get("rows", []))}
    if "week" in modules:
        charts[WEEK_CHART] = draw_week(modules["week"]["rows"])
        slots["week"] = f"![Times of the working week]({WEEK_CHART.name})\n\n{slots['week']}"
    text = _SLOT.sub(lambda slot: slots.get(slot[1], "Not measured."), template)
    return {PAGE: text.rstrip() + "\n", **charts}


def is_met(row, goal):
    return row.get("ratio", row.get("value")) <= row[goal]


def _goal(row, goal):
    if row.get(goal) is None:
        return ""
    return f"≤ {row[goal]:.3g}: {'met' if is_met(row, goal) else '**missed**'}"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    escaped = ([str(cell).replace("|", "\\|") for cell in cells] for cells in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)


def _ratios(rows):
    lines, previous = [], None
    for row in rows:
        least, greatest = map(_number, row["spread"])
        ratio = f"{_number(row['ratio'])} ({least} to {greatest})"
        times = _number(row["ours_ms"]), _number(row["peer_ms"])
        what = "" if row["what"] == previous else row["what"]
        goals = _goal(row, "at_most"), _goal(row, "aim")
        lines.append([what, row["peer"], *times, ratio, row["rounds"], *goals])
        previous = row["what"]
    headings = ["what", "beside", "our ms", "its ms", "ratio (spread)", "rounds", "must", "aim"]
    return _table(headings, lines)


def _figures(rows):
    lines = [
        [row["what"], f"{row['value']:,} {row['unit']}", _goal(row, "at_most"), _goal(row, "aim")]
        for row in rows
    ]
    return _table(["what", "measured", "must", "aim"], lines)


def _verdicts(rows):
    tools = list(rows[0]["verdicts"])
    lines = [
        [row["what"], *(v if v == "right" else f"**{v}**" for v in map(row["verdicts"].get, tools))]
        for row in rows
    ]
    totals = [sum(row["verdicts"][tool] == "right" for row in rows) for tool in tools]
    return _table(["trap", *tools], [*lines, [f"right, of {len(rows)}", *totals]])


def _weeks(rows):
    lines, previous = [], None
    for row in rows:
        what = "" if row["what"] == previous else row["what"]
        ratio = _number(row["ratio"]) if "ratio" in row else ""
        goals = _goal(row, "at_most"), _goal(row, "aim")
        sizes = (row[key] / 1e6 for key in ("bytes_on_laptop", "bytes_on_server", "bytes_moved"))
        costs = map(_number, (row["cpu_seconds"], *sizes))
        wrong = f"**{row['wrong']}**" if row["wrong"] else 0
        lines.append(
            [what, row["contender"], _number(row["seconds"]), ratio, *goals, *costs, wrong]
        )
        previous = row["what"]
    times = ["wall s", "ours over it", "must", "aim", "CPU s"]
    sizes = ["MB on the laptop", "MB on the server", "MB moved"]
    return _table(["project", "built by", *times, *sizes, "wrong steps"], lines)


# A row goes into the first of these tables whose key it has.
_TABLES = {"contender": _weeks, "verdicts": _verdicts, "ratio": _ratios, "value": _figures}


def _section(name, section):
    groups = {key: [] for key in _TABLES}
    for row in section["rows"]:
        groups[next(key for key in _TABLES if key in row)].append(row)
    parts = [_TABLES[key](rows) for key, rows in groups.items() if rows]
    origin = (
        f"`scripts/bench {name}`, last run on {section['date']} at commit {section['commit']}, "
        f"with a load average of {section['load_before']} at its start."
    )
    if not section["complete"]:
        origin += " **That run did not finish**, so rows may be missing or older."
    return "\n\n".join([*parts, origin])


def _missed(modules):
    bound = [r for s in modules.values() for r in s["rows"] if r.get("at_most") is not None]
    missed = [row for row in bound if not is_met(row, "at_most")]
    summary = f"{len(bound) - len(missed)} of the {len(bound)} figures with a *must* meet it."
    lines = [f"- {r['what']}" + (f", beside {r['peer']}" if "peer" in r else "") for r in missed]
    return "\n".join([f"{summary} These do not:", "", *lines]) if missed else summary
