"""`snapcache push`."""

from __future__ import annotations

import click

from snapcache.cli.transfer import transfer_command
from snapcache.flags import options
from snapcache.operations.push import push
from snapcache.operations.transfer import Tally, Transfer


@options.setting_option("allow-secrets", "--allow-secret", metavar="NAME|PATH")
@transfer_command("push", force_help="Upload everything again, to repair a damaged remote.")
def command(transfer: Transfer) -> Tally:
    """Upload records and named snapshots to the team cache.

    With no command and no --snapshot, it uploads every record of this workspace, those of setups
    and wasm tasks included. Only what the team cache lacks is sent. What holds a secret is left
    out.

    \b
    Examples:
      snapcache push
      snapcache push -- npm run build
      snapcache push --snapshot fixtures --remote s3://builds/cache
    """
    return push(transfer, click.get_current_context().params["allow_secrets"])
