"""AWS profiles, through botocore: keys in files, roles, SSO and `credential_process`."""

# The library is an extra, which may be absent.
# mypy: disable-error-code="import-not-found, import-untyped"

from __future__ import annotations

import os
import time

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.configprovider import ConfiguredEndpointProvider

from snapcache.team.credentials.grant import Grant
from snapcache.team.credentials.sources import Variables
from snapcache.team.errors import RemoteError

UNREACHABLE = (exceptions.ConnectionError, exceptions.HTTPClientError)
# botocore does not tell when credentials expire, but renews those with ten minutes left.
_SURE_SECONDS = 9 * 60
_EXPORT = 'use `eval "$(aws configure export-credentials --format env)"`'


def log_in(variables: Variables) -> Grant:
    # Only the process's own variables keep every part of botocore from the metadata address.
    if endpoint := variables.get("AWS_METADATA_ENDPOINT"):
        os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = endpoint
    else:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    session = botocore.session.Session()
    session.set_default_client_config(Config(retries={"total_max_attempts": 2}))
    if not (region := session.get_config_variable("region")):
        session.set_config_variable("region", "us-east-1")  # as obstore does
    _check_needs_no_code(session)
    if (credentials := session.get_credentials()) is None:
        raise exceptions.NoCredentialsError
    keys = credentials.get_frozen_credentials()
    endpoints = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3")
    has_endpoint = not session.get_config_variable("ignore_configured_endpoint_urls")
    settings = {
        "AWS_REGION": region,
        "AWS_CA_BUNDLE": session.get_config_variable("ca_bundle"),
        "AWS_ENDPOINT_URL": has_endpoint
        and "AWS_ENDPOINT" not in variables
        and endpoints.provide(),
    }
    return Grant(
        {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
        },
        time.time() + _SURE_SECONDS,
        {name: value for name, value in settings.items() if value},
    )


def remedy(error: Exception) -> str:
    if isinstance(error, exceptions.SSOError | exceptions.TokenRetrievalError):
        return "run `aws sso login`"
    if isinstance(error, exceptions.NoCredentialsError) or "Ec2InstanceMetadata" in str(error):
        return "set AWS_PROFILE to another, or AWS_METADATA_ENDPOINT for an instance's role"
    return "check it with `aws sts get-caller-identity`"


def _check_needs_no_code(session: botocore.session.Session) -> None:
    """botocore would ask for it on the terminal, in the middle of a build."""
    profiles = dict(session.full_config["profiles"])
    name = session.get_config_variable("profile") or "default"
    while profile := profiles.pop(name, None):
        if "mfa_serial" in profile and "role_arn" in profile:
            raise RemoteError(f"can't ask for the MFA code of the AWS profile {name}; {_EXPORT}")
        name = profile.get("source_profile")
