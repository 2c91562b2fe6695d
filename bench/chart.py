"""Draws rows as an SVG, with a panel of bars for each case."""

from html import escape

COLUMNS = 3
PANEL_WIDTH, PANEL_HEIGHT = 330, 175
LABEL_WIDTH, BAR_WIDTH, LINE_HEIGHT = 125, 140, 19
COLOURS = {"snapcache": "#0969da", "plain": "#d0d7de"}
PEER_COLOUR = "#8c959f"


def draw_chart(rows):
    """The speed rows of each case that has the peers in it."""
    cases = {}
    for row in rows:
        if "ratio" in row:
            times = cases.setdefault(row["what"], {"snapcache": row["ours_ms"]})
            times[row["peer"]] = row["peer_ms"]
    panels = [(what, times) for what, times in cases.items() if len(times) > 2]
    return _draw("Median milliseconds", panels)


def draw_week(rows):
    projects = {}
    for row in rows:
        if "contender" in row:
            projects.setdefault(row["what"], {})[row["contender"]] = row["seconds"]
    return _draw("Seconds for the whole week, with its cold build", list(projects.items()))


def _draw(unit, panels):
    width, height = COLUMNS * PANEL_WIDTH, -(-len(panels) // COLUMNS) * PANEL_HEIGHT + 30
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="10" y="18">{unit}; shorter is better. Each panel has its own scale.</text>',
    ]
    for number, (what, times) in enumerate(panels):
        row, column = divmod(number, COLUMNS)
        lines.append(f'<g transform="translate({column * PANEL_WIDTH} {row * PANEL_HEIGHT + 30})">')
        lines += [*_panel(what, times), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(what, times):
    yield f'<text x="10" y="16" font-weight="bold">{escape(what)}</text>'
    for number, (name, time) in enumerate(times.items()):
        top = 26 + number * LINE_HEIGHT
        length = max(1, round(BAR_WIDTH * time / max(times.values())))
        colour = COLOURS.get(name, PEER_COLOUR)
        yield f'<text x="{LABEL_WIDTH - 5}" y="{top + 11}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length}" height="14" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + length + 4}" y="{top + 11}">{time:,.0f}</text>'
