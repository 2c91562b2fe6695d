"""Boots a guest in QEMU, with no network, and reads what its hosts have played."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from support.guest_images import MACHINES, system_of, write_product_disk
from support.tools import lacking, need
from support.world import REPOSITORY

_BOARDS = {"amd64": ("q35", "qemu64", "ttyS0"), "arm64": ("virt", "cortex-a72", "ttyAMA0")}
_PATIENCE_SECONDS = 900


def play(architecture, *hosts):
    """Gives {host: results}, and all that the console showed. Hosts are functions of boot.sh."""
    need(emulator := f"qemu-system-{MACHINES[architecture]}")
    if os.geteuid():
        lacking("only root can make a guest's disk")
    system, (board, processor, console) = system_of(architecture), _BOARDS[architecture]
    with tempfile.TemporaryDirectory() as folder:
        disk = Path(folder, "opt.img")
        write_product_disk(architecture, disk, REPOSITORY / "tests/hosts/guest")
        argv = [
            *(emulator, "-accel", "tcg", "-machine", board, "-cpu", processor, "-smp", "2"),
            *("-m", "2G", "-nodefaults", "-nic", "none", "-no-reboot", "-display", "none"),
            *("-serial", "stdio", "-kernel", system / "kernel", "-initrd", system / "initramfs"),
            *("-append", f"console={console} quiet panic=-1 hosts={','.join(hosts)}"),
            *("-drive", f"file={system}/root.img,format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        ]
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_PATIENCE_SECONDS
        )
    shown, results, host = done.stdout.decode(errors="replace"), {}, None
    for word, _, rest in (line.partition(" ") for line in shown.splitlines()):
        if word == "host":
            host = rest
        elif word == "played":
            results[host] = json.loads(rest)
    return results, shown
