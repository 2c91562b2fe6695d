"""Draws the working week as an SVG, with a panel of bars for each project."""

from html import escape

COLUMNS = 3
PANEL_WIDTH, PANEL_HEIGHT = 330, 115
LABEL_WIDTH, BAR_WIDTH, LINE_HEIGHT = 125, 140, 19
COLOURS = {"snapcache": "#0969da", "plain": "#d0d7de"}
PEER_COLOUR = "#8c959f"


def draw_week(rows):
    projects = {}
    for row in rows:
        projects.setdefault(row["what"], {})[row["contender"]] = row["seconds"]
    unit, panels = "Seconds for the whole week, with its cold build", projects.items()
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
