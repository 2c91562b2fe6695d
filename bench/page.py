"""Makes docs/benchmarks.md and its chart from the results and the prose in page.md."""

import json
import re

from chart import draw_week
from installing import ROOT

RESULTS = ROOT / "bench/results.json"
TEMPLATE = ROOT / "bench/page.md"
PAGE = ROOT / "docs/benchmarks.md"
WEEK_CHART = ROOT / "docs/week.svg"
# The rows of other modules that the page shows: what, and beside whom.
SELECTION = {
    ("tiny: hit", "turbo"),
    ("tsc, 200 files: miss", "plain"),
    ("tsc, 200 files: hit with outputs deleted", "plain"),
    ("tsc, 200 files: hit with outputs deleted", "turbo"),
    ("5,000 files: miss", "plain"),
    ("41 tiny C files, make -j2: miss", "plain"),
    ("warm fork of npm ci, 3,421 files", "npm ci"),
    ("first fork in a second worktree", "pnpm install"),
    ("Lua, first build", "plain"),
}
_SLOT = re.compile(r"\{\{([\w-]+)\}\}")


def load_results():
    if not RESULTS.exists():
        return {"modules": {}}
    return json.loads(RESULTS.read_text())


def write(results):
    for path, text in render(results).items():
        path.write_text(text)


def render(results):
    """{path: text}"""
    modules = results["modules"]
    rows = [row for section in modules.values() for row in section["rows"]]
    slots = {"missed": _missed(rows), "modules": _origins(modules)}
    if selected := [row for row in rows if (row["what"], row.get("peer")) in SELECTION]:
        slots["selection"] = _ratios(selected)
    if traps := [row for row in rows if "verdicts" in row]:
        slots["soundness"] = _verdicts(traps)
    charts = {}
    if weeks := [row for row in rows if "contender" in row]:
        charts[WEEK_CHART] = draw_week(weeks)
        slots["week"] = f"![Times of the working week]({WEEK_CHART.name})\n\n{_weeks(weeks)}"
    text = _SLOT.sub(lambda slot: slots.get(slot[1], "Not measured."), TEMPLATE.read_text())
    return {PAGE: text, **charts}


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
    lines = []
    for row in rows:
        least, greatest = map(_number, row["spread"])
        ratio = f"{_number(row['ratio'])} ({least} to {greatest})"
        times = _number(row["ours_ms"]), _number(row["peer_ms"])
        lines.append([row["what"], row["peer"], *times, ratio])
    return _table(["what", "beside", "our ms", "its ms", "ratio (spread)"], lines)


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


def _missed(rows):
    bound = [row for row in rows if row.get("at_most") is not None]
    lines = []
    for row in bound:
        if not is_met(row, "at_most"):
            figure = _number(row["ratio"]) if "ratio" in row else f"{row['value']:,} {row['unit']}"
            lines.append([row["what"], row.get("peer", ""), figure, f"{row['at_most']:.3g}"])
    summary = f"{len(bound) - len(lines)} of the {len(bound)} figures with a *must* meet it."
    table = _table(["what", "beside", "measured", "must be at most"], lines)
    return f"{summary} These do not:\n\n{table}" if lines else summary


def _origins(modules):
    lines = []
    for name, section in modules.items():
        machine = "{cores} cores of {processor}, {memory}".format_map(section["machine"])
        # Rows of such a run may be missing or older.
        ending = "" if section["complete"] else "; **it did not finish**"
        lines.append([f"`{name}`", f"{section['date']}, at {section['commit']}{ending}", machine])
    return _table(["module", "last run", "on"], lines)
