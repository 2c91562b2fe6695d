"""The status page, as a function of the figures. It has no script, and loads nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

from snapcache.service.protocols.tools import TOOLS
from snapcache.service.status.census import Stored
from snapcache.service.status.charts import BYTES, LOOKUPS, bars, chart, gauge
from snapcache.service.status.history import (
    OTHERS,
    REFUSED,
    SPANS,
    Client,
    Counts,
    History,
    Span,
    total,
)
from snapcache.service.status.markup import document, tag
from snapcache.settings.quantities import format_size
from snapcache.version import __version__
from snapcache.wording import counted

STYLE = files(__package__).joinpath("style.css").read_text()

_COLUMNS = ("Hits", "Misses", "Hit rate", "Sent", "Received", "Errors")
_CROWDS = {REFUSED: "without a valid token", OTHERS: "all other clients"}
_NOTES = {"snapcache": "Hits and misses are estimated from the requests."}


def page(history: History, stored: Stored | str, span: Span, started: float, now: float) -> str:
    tools = {name: clients for name in TOOLS if (clients := history.during(name, span, now))}
    pattern = "%H:%M" if span is SPANS[0] else "%a %H:%M"
    times = [_clock(number * span.seconds, pattern) for number in span.numbers(now)]
    everyone = total(slot for tool in tools.values() for slots in tool.values() for slot in slots)
    cards = [_tool(name, clients, times) for name, clients in tools.items()]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "snapcache status"),
        tag("link", rel="icon", href="data:,"),
        tag("style", STYLE),
    )
    footer = (
        f"snapcache {__version__}. Requests are those to this server since it started, on "
        f"{_clock(started, '%Y-%m-%d at %H:%M')}. Times are UTC, and a bar stands for "
        f"{counted(span.seconds // 60, 'minute')}."
    )
    body = tag(
        "body",
        tag("header", tag("h1", "snapcache ", tag("span", "team cache")), _navigation(span)),
        tag(
            "main",
            _summary(everyone),
            _storage(stored),
            *(cards or [tag("section", tag("p.note", f"No requests in the last {span.name}."))]),
        ),
        tag("footer", footer),
    )
    return document(tag("html", head, body, lang="en"))


def _navigation(chosen: Span) -> Element:
    links = (
        tag("a", f"Last {s.name}", href=f"?last={s.name}", aria_current=str(s is chosen).lower())
        for s in SPANS
    )
    return tag("nav", *links)


def _summary(counts: Counts) -> Element:
    lookups = f"{counts['hits']:,} of {counted(_lookups(counts), 'lookup')}"
    tiles = (
        ("Hit rate", _hit_rate(counts), lookups),
        ("Sent", format_size(counts["sent"]), "to clients"),
        ("Received", format_size(counts["received"]), "from clients"),
        ("Errors", f"{counts['errors']:,}", "bad tokens and failures"),
    )
    parts = (tag("div", tag("dt", a), tag("dd", b), tag("dd.note", c)) for a, b, c in tiles)
    return tag("dl", *parts, id="summary")


def _storage(stored: Stored | str) -> Element:
    if isinstance(stored, str):
        return tag("section", _heading("Storage", stored), id="storage")
    used = sum(stored.sizes.values())
    if stored.limit:
        evicted = counted(stored.evictions, "object")
        note = f"{format_size(used)} of {format_size(stored.limit)} used; {evicted} evicted."
        whole = [gauge(used, stored.limit, note)]
    else:
        amount = format_size(used) if stored.is_whole else f"More than {format_size(used)}"
        note, whole = f"{amount} in the bucket at {_clock(stored.counted, '%H:%M')}.", []
    shares = (
        tag("div", tag("dt", TOOLS[name].title), tag("dd", format_size(size)))
        for name, size in sorted(stored.sizes.items(), key=lambda item: -item[1])
        if size
    )
    return tag("section", _heading("Storage", note), *whole, tag("dl", *shares), id="storage")


def _tool(name: str, clients: Mapping[Client, list[Counts]], times: Sequence[str]) -> Element:
    slots = [total(of_each) for of_each in zip(*clients.values(), strict=True)]
    in_order = sorted(clients, key=lambda client: (client in _CROWDS, client))
    titles = (
        *(tag("th", title, scope="col") for title in ("Client", "Token")),
        *(tag("th.trend", measure.title, scope="col") for measure in (LOOKUPS, BYTES)),
        *(tag("th.number", title, scope="col") for title in _COLUMNS),
    )
    table = tag(
        "table",
        tag("thead", tag("tr", *titles)),
        tag("tbody", *(_row(client, clients[client]) for client in in_order)),
    )
    return tag(
        "section",
        _heading(TOOLS[name].title, _NOTES.get(name, "")),
        tag("div.charts", chart(LOOKUPS, slots, times), chart(BYTES, slots, times)),
        tag("div.table", table),
        id=name,
    )


def _row(client: Client, slots: Sequence[Counts]) -> Element:
    counts = total(slots)
    figures = (
        f"{counts['hits']:,}",
        f"{counts['misses']:,}",
        _hit_rate(counts),
        format_size(counts["sent"]),
        format_size(counts["received"]),
    )
    name = tag("bdi", client.agent) if client.agent else tag("i", _CROWDS.get(client, "unnamed"))
    return tag(
        "tr",
        tag("th", name, scope="row"),
        tag("td", "" if client in _CROWDS else client.right or "none"),
        *(tag("td.trend", bars(measure, slots)) for measure in (LOOKUPS, BYTES)),
        *(tag("td.number", figure) for figure in figures),
        tag("td.number.errors" if counts["errors"] else "td.number", f"{counts['errors']:,}"),
    )


def _heading(title: str, note: str) -> Element:
    return tag("div.heading", tag("h2", title), tag("p.note", note))


def _lookups(counts: Counts) -> int:
    return counts["hits"] + counts["misses"]


def _hit_rate(counts: Counts) -> str:
    """Rounded down, so that 100% means no miss."""
    return f"{100 * counts['hits'] // _lookups(counts)}%" if _lookups(counts) else "none"


def _clock(seconds: float | None, pattern: str) -> str:
    return time.strftime(pattern, time.gmtime(seconds))
