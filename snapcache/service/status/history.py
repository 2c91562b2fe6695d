"""What each client did, over time. Its size is bounded whatever the clients do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Figure = Literal["hits", "misses", "errors", "sent", "received"]
Counts = Counter[Figure]

MAX_CLIENTS_A_TOOL = 20


class Span(NamedTuple):
    """A stretch of time that ends now, in `slots` parts of `seconds` each."""

    name: str
    seconds: int
    slots: int

    def numbers(self, now: float) -> range:
        """Those of its slots, which count from 1970."""
        last = int(now // self.seconds)
        return range(last - self.slots + 1, last + 1)


SPANS = (Span("hour", 60, 60), Span("day", 1800, 48), Span("week", 3 * 3600, 56))


class Client(NamedTuple):
    """`agent` is text of the client's own choosing. `right` is the kind of its token."""

    agent: str
    right: str


# Each stands for many, so that neither strangers nor a crowd can fill the table.
REFUSED, OTHERS = Client("", "refused"), Client("", "others")


class History:
    def __init__(self) -> None:
        self._tools: dict[str, dict[Client, _Series]] = {}

    def add(self, tool: str, client: Client, counts: Mapping[Figure, int], now: float) -> None:
        """A negative count takes back the latest that the client has of that figure."""
        clients = self._tools.setdefault(tool, {})
        if client not in clients and client != REFUSED:
            for idle in [other for other, series in clients.items() if series.is_over(now)]:
                del clients[idle]
            if len(clients.keys() - {REFUSED, OTHERS}) >= MAX_CLIENTS_A_TOOL:
                client = OTHERS
        if client not in clients:
            clients[client] = _Series()
        clients[client].add(counts, now)

    def during(self, tool: str, span: Span, now: float) -> dict[Client, list[Counts]]:
        """The slots of each client that did something, the oldest first."""
        clients = self._tools.get(tool, {})
        found = {client: series.during(span, now) for client, series in clients.items()}
        return {client: slots for client, slots in found.items() if any(slots)}


def total(many: Iterable[Counts]) -> Counts:
    result = Counts()
    for counts in many:
        result.update(counts)
    return result


class _Series:
    def __init__(self) -> None:
        self._spans: dict[Span, dict[int, Counts]] = {span: {} for span in SPANS}

    def add(self, counts: Mapping[Figure, int], now: float) -> None:
        for span, slots in self._spans.items():
            numbers = span.numbers(now)
            if numbers[-1] not in slots:
                for number in slots.keys() - numbers:
                    del slots[number]
                slots[numbers[-1]] = Counts()
            for figure, count in counts.items():
                if count > 0:
                    slots[numbers[-1]][figure] += count
                elif count and (having := [n for n, slot in slots.items() if slot[figure]]):
                    slots[max(having)] -= Counts({figure: -count})

    def during(self, span: Span, now: float) -> list[Counts]:
        return [self._spans[span].get(number, Counts()).copy() for number in span.numbers(now)]

    def is_over(self, now: float) -> bool:
        longest = SPANS[-1]
        return max(self._spans[longest]) < longest.numbers(now)[0]
