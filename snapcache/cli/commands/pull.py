"""`snapcache pull`."""

from __future__ import annotations

from snapcache.cli.transfer import transfer_command
from snapcache.operations.pull import pull
from snapcache.operations.transfer import Tally, Transfer


@transfer_command("pull", force_help="Replace a named snapshot that was never pushed.")
def command(transfer: Transfer) -> Tally:
    """Download records and named snapshots from the team cache.

    With no command and no --snapshot, it downloads the records of any command whose observations
    hold in this workspace, so that they hit offline. `run`, `fork` and `wasm` fetch what they need
    by themselves.

    \b
    Examples:
      snapcache pull
      snapcache pull -- npm run build
      snapcache pull --snapshot fixtures
    """
    return pull(transfer)
