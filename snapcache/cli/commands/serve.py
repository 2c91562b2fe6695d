"""`snapcache serve`."""

from __future__ import annotations

import logging
import re

import click

from snapcache.cli.messages import say
from snapcache.errors import SnapcacheError
from snapcache.flags.options import Parsed
from snapcache.operations.serve import open_storage, storage_address, tokens_of
from snapcache.service.storage import StorageError
from snapcache.settings.context import Context
from snapcache.settings.quantities import format_size, parse_size
from snapcache.team.address import FILE
from snapcache.team.choice import require_extra

_DEFAULT_PORT = 7878
_DEFAULT_MAX_SIZE = 10 << 30
_PEM_FILE = click.Path(exists=True, dir_okay=False)


def _parse_listen(value: object) -> tuple[str, int]:
    text = str(value).strip()
    pattern = r"(?:\[([\w:.%]+)\]|([\w.-]*))(?::(\d{1,5}))?"
    match = re.fullmatch(pattern, f":{text}" if text.isdigit() else text)
    if not match or int(match[3] or 0) > 65535:
        raise ValueError("HOST:PORT, such as 127.0.0.1:7878 or [::1]:7878")
    return match[1] or match[2] or "127.0.0.1", int(match[3] or _DEFAULT_PORT)


@click.command("serve")
@click.option(
    "--listen",
    type=Parsed("HOST:PORT", _parse_listen),
    default=f"127.0.0.1:{_DEFAULT_PORT}",
    show_default=True,
    help="Where to listen. Port 0 picks a free one.",
)
@click.option(
    "--storage",
    metavar="FOLDER|URL",
    help="A folder, or s3://, gs:// or az://. By default `served` in the cache folder.",
)
@click.option(
    "--max-size",
    type=Parsed("SIZE", parse_size),
    help="The size limit of folder storage.  [default: 10G]",
)
@click.option(
    "--max-body",
    type=Parsed("SIZE", parse_size),
    default="2G",
    show_default=True,
    help="The largest object that a client may store.",
)
@click.option("--tls-cert", type=_PEM_FILE, help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=_PEM_FILE, help="The private key, if in a separate file.")
@click.pass_obj
def command(
    context: Context,
    /,
    listen: tuple[str, int],
    storage: str | None,
    max_size: int | None,
    max_body: int,
    tls_cert: str | None,
    tls_key: str | None,
) -> None:
    """Serve a team cache to snapcache and other build tools.

    It speaks to Turborepo, Nx, ccache, sccache, Gradle and Bazel, and has a status page at /.

    Tokens come from SNAPCACHE_WRITE_TOKEN and SNAPCACHE_READ_TOKEN, and are required unless it
    listens on loopback.

    \b
    Examples:
      snapcache serve --storage /var/cache/team --max-size 200G
      snapcache serve --listen 0.0.0.0:7878 --storage s3://builds/cache --tls-cert host.pem
    """
    require_extra("obstore", "prometheus_client", "starlette", "uvicorn")
    from snapcache.service import server

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    address = storage_address(context, storage)
    if address.scheme == FILE:
        max_size = _DEFAULT_MAX_SIZE if max_size is None else max_size
        max_body = min(max_body, max_size)
    elif max_size is not None:
        raise click.UsageError("--max-size is for a folder; give a bucket a lifecycle rule.")
    if not max_body:
        raise click.UsageError("--max-size and --max-body must be more than 0.")
    tokens = tokens_of(context)
    listener = server.listen(*listen, tokens)
    host, port = listener.getsockname()[:2]
    url = f"{'https' if tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    limit = f", up to {format_size(max_size)}" if max_size else ""
    logging.basicConfig(level=logging.WARNING, handlers=[_Say()])
    try:
        server.serve(
            listener,
            open_storage(context, address, max_size),
            tokens,
            max_body,
            server.Tls(tls_cert, tls_key) if tls_cert else None,
            lambda: say(f"listening on {url}, storing in {address}{limit}"),
        )
    except StorageError as error:
        raise SnapcacheError(f"the storage {address} can't be used: {error}") from None
    say("stopped")


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = f": {error.__cause__ or error!r}" if error else ""
        say(f"{record.levelname.lower()}: {record.getMessage().strip()}{cause}")
