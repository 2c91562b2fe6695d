"""Plays the set on each host, prints the table, and fails unless the README has its rows."""

import sys

from support.guests import play
from support.world import REPOSITORY

HOSTS = {
    "amd64": {
        "plain": "Debian 12, x86-64",
        "no_mounts": "the same with mounts denied, as on Ubuntu 24.04",
        "container": "rootless podman in it",
    },
    "arm64": {"plain": "Debian 12, arm64"},
}
PARTS = ("run", "subtasks", "fork", "write_back", "verify", "wasm", "doctor")


def main(*architectures):
    """By default, all."""
    if unknown := set(architectures) - set(HOSTS):
        sys.exit(f"there is no guest for {min(unknown)}; choose from {', '.join(HOSTS)}")
    readme, is_sound = (REPOSITORY / "README.md").read_text(), True
    for architecture in architectures or HOSTS:
        results, console = play(architecture, *HOSTS[architecture])
        for host, label in HOSTS[architecture].items():
            found = results.get(host, {})
            kernel = ".".join(found.get("kernel", "").split(".")[:2])
            cells = (label, kernel, *(found.get(part, "failed") for part in PARTS))
            print(row := f"| {' | '.join(cells)} |", flush=True)
            if "failed" in cells or row not in readme:
                print(f"The README lacks that row. The console showed:\n{console}", file=sys.stderr)
                is_sound, console = False, "the same"
    sys.exit(not is_sound)


if __name__ == "__main__":
    main(*sys.argv[1:])
