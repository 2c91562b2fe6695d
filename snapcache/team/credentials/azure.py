"""Azure's log-ins by a certificate or a developer's tool, through azure-identity."""

# The library is an extra, which may be absent.
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import logging

from azure.core.exceptions import ServiceRequestError
from azure.identity import (
    AzureCliCredential,
    AzureDeveloperCliCredential,
    ChainedTokenCredential,
    EnvironmentCredential,
)

from snapcache.team.credentials.grant import Grant
from snapcache.team.credentials.sources import Variables

UNREACHABLE = (ServiceRequestError,)
_SCOPE = "https://storage.azure.com/.default"


def log_in(variables: Variables) -> Grant:
    # It would log what the error says again.
    logging.getLogger("azure.identity").setLevel(logging.ERROR)
    # Not DefaultAzureCredential, which asks the metadata address before it tries the tools.
    credential = (
        EnvironmentCredential()
        if "AZURE_CLIENT_CERTIFICATE_PATH" in variables
        else ChainedTokenCredential(AzureCliCredential(), AzureDeveloperCliCredential())
    )
    token = credential.get_token(_SCOPE)
    return Grant({"token": token.token}, token.expires_on)


def remedy(error: Exception) -> str:
    return "run `az login`, or check the AZURE_* variables"
