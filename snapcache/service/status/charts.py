"""Bar charts as inline SVG, which stretch to the width that they are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from snapcache.service.status.history import Counts, Figure
from snapcache.service.status.markup import tag
from snapcache.settings.quantities import format_size

_HEIGHT = 100
# So that one miss shows beside a thousand hits.
_LEAST_HEIGHT = 1.5


class Measure(NamedTuple):
    """Figures that are stacked in one chart, from the bottom up."""

    title: str
    figures: tuple[Figure, ...]
    format: Callable[[int], str]

    def peak(self, slots: Sequence[Counts]) -> int:
        return max(sum(slot[figure] for figure in self.figures) for slot in slots)


LOOKUPS = Measure("Lookups", ("hits", "misses"), "{:,}".format)
BYTES = Measure("Bytes", ("sent", "received"), format_size)


def chart(measure: Measure, slots: Sequence[Counts], times: Sequence[str]) -> Element:
    """`times` says when each slot began."""
    picture = bars(measure, slots)
    for number, (slot, began) in enumerate(zip(slots, times, strict=True)):
        told = ", ".join(f"{figure} {measure.format(slot[figure])}" for figure in measure.figures)
        tip = tag("title", f"{began}: {told}")
        picture.append(tag("rect.slot", tip, x=number, width=1, height=_HEIGHT))
    legend = (tag(f"span.key.{figure}", figure) for figure in measure.figures)
    peak = tag("span.peak", f"peak {measure.format(measure.peak(slots))}")
    return tag(
        "figure",
        tag("figcaption", tag("b", measure.title), *legend, peak),
        picture,
        tag("div.axis", *(tag("span", at) for at in (times[0], times[len(times) // 2], "now"))),
    )


def bars(measure: Measure, slots: Sequence[Counts]) -> Element:
    picture = _picture("bars", len(slots), f"{measure.title} over time")
    peak, tops = measure.peak(slots), [float(_HEIGHT)] * len(slots)
    for figure in measure.figures:
        outlines = []
        for number, slot in enumerate(slots):
            if slot[figure]:
                height = max((_HEIGHT - _LEAST_HEIGHT) * slot[figure] / peak, _LEAST_HEIGHT)
                tops[number] -= height
                outlines.append(f"M{number}.1 {tops[number]:.1f}h.8v{height:.1f}h-.8z")
        picture.append(tag(f"path.{figure}", d="".join(outlines)))
    return picture


def gauge(size: int, whole: int, label: str) -> Element:
    picture = _picture("gauge", 100, label)
    picture.append(tag("rect.used", width=f"{100 * size / whole:.2f}", height=_HEIGHT))
    return picture


def _picture(kind: str, width: int, label: str) -> Element:
    box = f"0 0 {width} {_HEIGHT}"
    return tag(f"svg.{kind}", viewBox=box, preserveAspectRatio="none", role="img", aria_label=label)
