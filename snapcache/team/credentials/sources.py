"""Decides where a bucket's credentials come from. It makes no request.

Given no credentials, or half of them, obstore asks the cloud's metadata address. That hangs on a
laptop, and on a runner it would use a role that nobody chose. So obstore is left to find only what
is known to be whole.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from typing import Any, NamedTuple

from snapcache.team.address import AZURE, GOOGLE, S3
from snapcache.team.errors import RemoteError

Variables = Mapping[str, str]

_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_", "GCE_METADATA_", "IDENTITY_", "SERVICE_ACCOUNT")
_TRUE = ("1", "true", "on", "yes", "y")
_MAX_FILE_SIZE = 1 << 20
_AZURE_TOOLS = ("az", "azd")
_AZURE_SECRETS = [
    f"AZURE_STORAGE_{name}"
    for name in ("ACCOUNT_KEY", "ACCESS_KEY", "MASTER_KEY", "SAS_KEY", "SAS_TOKEN", "TOKEN")
]


class Source(NamedTuple):
    # Settings for obstore, beside those that it reads from the variables itself.
    config: Mapping[str, str] = {}
    # What the vendor's library is to log in with, in words. Empty if obstore does without it.
    for_library: str = ""
    # Whether obstore itself asks some service for a token.
    asks_for_token: bool = False


def source_of(scheme: str, variables: Variables) -> Source:
    """`variables` are those of `usable`. Raises RemoteError for none, or for half of one."""
    return {S3: _amazon, GOOGLE: _google, AZURE: _azure}[scheme](variables)


def usable(environment: Mapping[bytes, bytes]) -> dict[str, str]:
    """Without the clouds' empty variables, which CI sets where it withholds a secret."""
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    # To obstore it is a path. Most who set it mean an account's address.
    if not os.path.isfile(variables.get("SERVICE_ACCOUNT", "")):
        variables.pop("SERVICE_ACCOUNT", None)
    return {name: text for name, text in variables.items() if text.strip() or not is_clouds(name)}


def is_clouds(name: str) -> bool:
    return name.startswith(_PREFIXES)


def google_file(variables: Variables) -> str:
    """Where the "application default credentials" are, if anywhere."""
    folder = variables.get("CLOUDSDK_CONFIG") or f"{_home(variables)}/.config/gcloud"
    default = f"{folder}/application_default_credentials.json"
    named = variables.get("GOOGLE_APPLICATION_CREDENTIALS")
    return named or (default if os.path.exists(default) else "")


def read_google_file(path: str) -> tuple[dict[str, Any], bool]:
    """Its fields, and whether it is plain UTF-8, which is all that obstore reads."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_SIZE)
        fields = json.loads(data)
        if isinstance(fields, dict) and isinstance(fields.get("type"), str):
            return fields, json.detect_encoding(data) == "utf-8"
        cause = "it has no type"
    except OSError as error:
        cause = str(error.strerror).lower()
    except (ValueError, RecursionError):
        cause = f"it is no JSON of at most {_MAX_FILE_SIZE >> 20} MiB"
    raise RemoteError(
        f"has no credentials in {path} ({cause}); mend GOOGLE_APPLICATION_CREDENTIALS, "
        "or run `gcloud auth application-default login`"
    )


def _amazon(variables: Variables) -> Source:
    keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    if any(key in variables for key in keys):
        _require(variables, next(key for key in keys if key in variables), *keys)
        return Source()
    if _is_on(variables, "AWS_SKIP_SIGNATURE"):
        return Source()
    if "AWS_WEB_IDENTITY_TOKEN_FILE" in variables:
        _require(variables, "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN")
        return Source(asks_for_token=True)
    if "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI" in variables:
        return Source(asks_for_token=True)
    if "AWS_CONTAINER_CREDENTIALS_FULL_URI" in variables:
        if "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE" in variables:
            return Source(asks_for_token=True)
        return Source(for_library="AWS_CONTAINER_CREDENTIALS_FULL_URI")
    if profile := _first(variables, "AWS_DEFAULT_PROFILE", "AWS_PROFILE"):
        return Source(for_library=f"the AWS profile {profile}")
    if "AWS_METADATA_ENDPOINT" in variables:
        return Source(asks_for_token=True)
    files = (
        variables.get("AWS_CONFIG_FILE", f"{_home(variables)}/.aws/config"),
        variables.get("AWS_SHARED_CREDENTIALS_FILE", f"{_home(variables)}/.aws/credentials"),
    )
    if any(os.path.exists(os.path.expanduser(path)) for path in files):
        return Source(for_library="the default AWS profile")
    raise RemoteError(
        "has no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
        "or AWS_METADATA_ENDPOINT for an instance's role, "
        "or AWS_SKIP_SIGNATURE=true for a public bucket"
    )


def _google(variables: Variables) -> Source:
    account = "GOOGLE_SERVICE_ACCOUNT"
    names = (account, f"{account}_PATH", f"{account}_KEY", "SERVICE_ACCOUNT", "GOOGLE_BEARER_TOKEN")
    if _first(variables, *names):
        return Source()
    is_public = _is_on(variables, "GOOGLE_SKIP_SIGNATURE")
    if is_public and "GOOGLE_APPLICATION_CREDENTIALS" not in variables:
        # obstore looks for credentials before each upload all the same.
        return Source({"bearer_token": ""})
    if path := google_file(variables):
        fields, is_plain = read_google_file(path)
        if is_plain and fields["type"] in ("service_account", "authorized_user"):
            return Source({"application_credentials": path}, asks_for_token=True)
        return Source(for_library=path)
    if "GCE_METADATA_HOST" in variables:
        return Source(asks_for_token=True)
    raise RemoteError(
        "has no credentials; set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth "
        "application-default login`, or set GCE_METADATA_HOST for this machine's own account"
    )


def _azure(variables: Variables) -> Source:
    config = _azure_settings(variables)
    if _is_on(variables, "AZURE_STORAGE_USE_EMULATOR") or "use_emulator" in config:
        return Source(config)
    if "account_name" not in config and "AZURE_STORAGE_ACCOUNT_NAME" not in variables:
        raise RemoteError("is in no account; set AZURE_STORAGE_ACCOUNT")
    if _first(variables, *_AZURE_SECRETS) or config.keys() & {"account_key", "sas_key"}:
        return Source(config)
    if _is_on(variables, "AZURE_SKIP_SIGNATURE"):
        return Source(config)
    fabric = ("TOKEN_SERVICE_URL", "WORKLOAD_HOST", "SESSION_TOKEN", "CLUSTER_IDENTIFIER")
    is_fabric = all(f"AZURE_FABRIC_{name}" in variables for name in fabric)
    if is_fabric or variables.get("AZURE_CREDENTIAL_TYPE", "auto") != "auto":
        return Source(config, asks_for_token=True)
    for proof in ("AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_SECRET"):
        if _azure_variable(variables, proof):
            _require_application(variables, proof)
            return Source(config, asks_for_token=True)
    if "AZURE_CLIENT_CERTIFICATE_PATH" in variables:
        _require(variables, "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_CLIENT_ID", "AZURE_TENANT_ID")
        return Source(config, "AZURE_CLIENT_CERTIFICATE_PATH")
    endpoints = ("AZURE_MSI_ENDPOINT", "AZURE_IDENTITY_ENDPOINT", "IDENTITY_ENDPOINT")
    if _is_on(variables, "AZURE_USE_AZURE_CLI") or _first(variables, *endpoints):
        return Source(config, asks_for_token=True)
    for tool in _AZURE_TOOLS:
        if shutil.which(tool, path=variables.get("PATH", "")):
            return Source(config, f"the account of `{tool}`")
    raise RemoteError(
        "has no credentials; run `az login`, or set AZURE_STORAGE_KEY, "
        "or AZURE_CREDENTIAL_TYPE=managed_identity for this machine's own identity"
    )


def _azure_settings(variables: Variables) -> dict[str, str]:
    """What the variables of Azure's own command line say, under obstore's names."""
    text = variables.get("AZURE_STORAGE_CONNECTION_STRING", "")
    pairs = (part.strip().partition("=") for part in text.split(";"))
    fields = {name.lower(): value for name, _, value in pairs}
    account, endpoint = fields.get("accountname"), fields.get("blobendpoint", "")
    if account and not endpoint and (suffix := fields.get("endpointsuffix")):
        endpoint = f"{fields.get('defaultendpointsprotocol', 'https')}://{account}.blob.{suffix}"
    emulator = "true" if fields.get("usedevelopmentstorage", "").lower() == "true" else ""
    if text and not (account or endpoint or emulator):
        raise RemoteError(
            "is in no account; AZURE_STORAGE_CONNECTION_STRING needs AccountName or BlobEndpoint"
        )
    config = {
        "account_name": account
        or endpoint.partition("//")[2].partition(".")[0]
        or variables.get("AZURE_STORAGE_ACCOUNT"),
        "account_key": fields.get("accountkey") or variables.get("AZURE_STORAGE_KEY"),
        "sas_key": fields.get("sharedaccesssignature"),
        "endpoint": endpoint,
        "use_emulator": emulator,
    }
    # These may be set for another tool, and must not undo what obstore's own variables say.
    if "AZURE_STORAGE_ACCOUNT_NAME" in variables:
        if config["account_name"] not in (None, variables["AZURE_STORAGE_ACCOUNT_NAME"]):
            return {}
        if _first(variables, *_AZURE_SECRETS):
            return {}
    return {name: value for name, value in config.items() if value}


def _azure_variable(variables: Variables, name: str) -> str:
    return _first(variables, name, name.replace("AZURE_", "AZURE_STORAGE_"))


def _require_application(variables: Variables, proof: str) -> None:
    if not _azure_variable(variables, "AZURE_CLIENT_ID"):
        _require(variables, proof, "AZURE_CLIENT_ID")
    if not any(_azure_variable(variables, f"AZURE_{n}_ID") for n in ("TENANT", "AUTHORITY")):
        _require(variables, proof, "AZURE_TENANT_ID")


def _require(variables: Variables, present: str, *needed: str) -> None:
    if lacking := [name for name in needed if name not in variables]:
        raise RemoteError(f"has half its credentials; {present} needs {' and '.join(lacking)} too")


def _first(variables: Variables, *names: str) -> str:
    return next(filter(None, map(variables.get, names)), "")


def _is_on(variables: Variables, name: str) -> bool:
    return variables.get(name, "").lower() in _TRUE


def _home(variables: Variables) -> str:
    return variables.get("HOME") or os.path.expanduser("~")
