"""Google's keyless files, through google-auth: federated identities and impersonated accounts."""

# The library is an extra, which may be absent.
# mypy: disable-error-code="import-not-found, no-untyped-call"

from __future__ import annotations

import time
from datetime import UTC

import google.auth
from google.auth.credentials import with_scopes_if_required
from google.auth.exceptions import TransportError
from google.auth.transport.requests import Request

from snapcache.team.credentials.grant import Grant
from snapcache.team.credentials.sources import Variables, google_file, read_google_file

UNREACHABLE = (TransportError,)
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SECONDS_IF_UNTOLD = 600


def log_in(variables: Variables) -> Grant:
    # Not `google.auth.default`, which ends at the metadata address. And the scopes come second:
    # with them, loading would make two requests to learn the project's name.
    fields, _ = read_google_file(google_file(variables))
    unscoped, _ = google.auth.load_credentials_from_dict(fields)
    credentials = with_scopes_if_required(unscoped, _SCOPES)
    credentials.refresh(Request())
    expiry = credentials.expiry
    expires = expiry.replace(tzinfo=UTC).timestamp() if expiry else time.time() + _SECONDS_IF_UNTOLD
    return Grant({"token": credentials.token}, expires)


def remedy(error: Exception) -> str:
    return "check it with `gcloud auth application-default print-access-token`"
