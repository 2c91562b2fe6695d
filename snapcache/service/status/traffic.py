"""Notes each request in the history."""

from __future__ import annotations

import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from snapcache.service.access import Tokens
from snapcache.service.failures import true_status
from snapcache.service.status.history import REFUSED, Client, Figure, History
from snapcache.service.status.lookups import OwnLookups
from snapcache.wording import printable

_MAX_AGENT = 80
# Clients meet these in the ordinary course. Nx and sccache try to write whatever their token is.
_NO_ERRORS = (403, 404, 409, 416)


class Traffic:
    def __init__(self, tokens: Tokens) -> None:
        self.history = History()
        self._tokens = tokens
        self._own_lookups = OwnLookups()

    def watched(self, app: ASGIApp, tool: str, *, is_lookup: bool) -> ASGIApp:
        def outcome(scope: Scope, status: int) -> dict[Figure, int]:
            if tool == "snapcache" and status < 300:
                host, _ = scope["client"] or ("", 0)
                return self._own_lookups.counts(host, scope["method"], scope["path"])
            if is_lookup and scope["method"] == "GET":
                return {"hits" if status < 300 else "misses": 1}
            return {}

        async def watch(scope: Scope, receive: Receive, send: Send) -> None:
            client, status = self._client(Headers(scope=scope)), 0

            def note(counts: dict[Figure, int]) -> None:
                if any(counts.values()):
                    self.history.add(tool, client, counts, time.time())

            async def noted_receive() -> Message:
                message = await receive()
                note({"received": len(message.get("body", b""))})
                return message

            async def noted_send(message: Message) -> None:
                nonlocal status
                if "status" in message:
                    status = true_status(scope, message)
                    is_error = client == REFUSED or (status >= 400 and status not in _NO_ERRORS)
                    note({"errors": 1} if is_error else outcome(scope, status))
                elif scope["method"] == "GET" and status < 300:
                    note({"sent": len(message.get("body", b""))})
                await send(message)

            await app(scope, noted_receive, noted_send)

        return watch

    def _client(self, headers: Headers) -> Client:
        if (right := self._tokens.right_of(headers)) is None:
            return REFUSED
        agent = headers.get("user-agent", "")
        shown = printable(agent[:_MAX_AGENT].encode("latin-1"))
        return Client(shown + "…" * (len(agent) > _MAX_AGENT), right)
