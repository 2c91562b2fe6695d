"""Answers a request that failed, in the form that its client can bear."""

from __future__ import annotations

import logging
from collections.abc import Callable
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Scope

from snapcache.service.storage import StorageError

# Makes the answer from the request's method, a status and a message.
Wording = Callable[[str, int, str], Response]

FAILURES = (HTTPException, StorageError, ClientDisconnect)
# The key in a request's scope for its route's Wording.
WORDING = "snapcache.wording"

_STATUS = "snapcache.status"
_log = logging.getLogger(__name__)


def json_failure(method: str, status: int, message: str) -> Response:
    """Turborepo wants a code and a message, at the top or under `error` by its release."""
    fields = {"code": HTTPStatus(status).name.lower(), "message": message}
    return JSONResponse({**fields, "error": fields}, status)


def failure(scope: Scope, status: int, message: str) -> Response:
    scope[_STATUS] = status
    response: Response = scope.get(WORDING, json_failure)(scope["method"], status, message)
    if status == 401:
        response.headers["www-authenticate"] = 'Basic realm="snapcache"'
    return response


def true_status(scope: Scope, start: Message) -> int:
    """What an operator should count, though a client may have been told something milder."""
    return int(scope.get(_STATUS, start["status"]))


async def answer_failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = failure(request.scope, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, ClientDisconnect):
        return failure(request.scope, 400, "the body was cut short")
    _log.error("the storage failed: %s", error)
    return failure(request.scope, 503, "the storage failed; the server's log says how")
