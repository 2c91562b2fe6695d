"""Finds the storage and the tokens of a server."""

from __future__ import annotations

import os

from snapcache.errors import UsageError
from snapcache.service.access import Tokens
from snapcache.service.storage import Storage
from snapcache.settings.context import Context
from snapcache.team.address import FILE, SERVED, Address, parse_address


def storage_address(context: Context, text: str | None) -> Address:
    if text is None:
        return Address(FILE, "", os.fsdecode(context.places.cache + b"/served"))
    try:
        address = parse_address(text if "://" in text or not text else os.path.abspath(text))
    except ValueError as error:
        raise UsageError(f"--storage must be a folder or {error}") from None
    if address.scheme in SERVED:
        raise UsageError("--storage must be a folder or a bucket, not another server")
    return address


def open_storage(context: Context, address: Address, max_size: int | None) -> Storage:
    from snapcache.service.bucket_storage import BucketStorage
    from snapcache.service.folder_storage import FolderStorage

    if max_size is None:
        return BucketStorage(address, context.environment)
    return FolderStorage(address.path, max_size)


def tokens_of(context: Context) -> Tokens:
    return Tokens(_tokens(context, "READ"), _tokens(context, "WRITE"))


def _tokens(context: Context, kind: str) -> list[bytes]:
    """Several, so that one can be replaced without a gap."""
    value = context.environment.get(f"SNAPCACHE_{kind}_TOKEN".encode(), b"")
    return value.replace(b",", b" ").split()
