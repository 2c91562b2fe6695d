"""Runs other tools' clients where they can reach one `serve`, and nothing else."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from support.servers import LOOPBACK
from support.tools import lacking, made_once, need
from support.world import wait_until

PORT = 7878
# With its own process ids, so that whatever a client leaves running ends with it.
_UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
_PRELUDE = f"""
ip link set lo up
socat TCP-LISTEN:{PORT},bind={LOOPBACK},fork,nodelay,backlog=128 "UNIX:$0" 2>/dev/null &
await_port() {{ until ss -Hltn "sport = $1" | grep -q .; do sleep 0.02; done; }}
await_port {PORT}
"""


def conda_packages(*packages):
    """The prefix of an install of these exact versions from conda-forge."""
    need("micromamba")

    def install(folder):
        command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*command, "--prefix", folder / "prefix", *packages], check=True)

    return made_once(" ".join(("conda", *packages)), install) / "prefix"


class ClosedNetwork:
    """Each script gets a network with only loopback, on which PORT leads to the server."""

    def __init__(self, server):
        need("unshare", "ip", "ss", "socat")
        if subprocess.run([*_UNSHARE, "true"], capture_output=True, check=False).returncode:
            lacking("this host denies user namespaces")
        self.url = f"{server.url.partition(':')[0]}://localhost:{PORT}"
        self._socket = Path(tempfile.mkdtemp(prefix="snapcache-test-")) / "server"
        ends = (f"UNIX-LISTEN:{self._socket},fork,backlog=128", f"TCP:{LOOPBACK}:{server.port}")
        self._relay = subprocess.Popen(["socat", *ends], stderr=subprocess.DEVNULL)
        wait_until(self._socket.exists)

    def run(self, world, script, **options):
        """The result has both streams as text in `said`. A script may call `await_port PORT`."""
        command = (*_UNSHARE, "sh", "-ec", _PRELUDE + script, self._socket)
        result = world.call(*command, stderr=subprocess.STDOUT, **options)
        result.said = result.stdout.decode()
        return result

    def close(self):
        self._relay.kill()
        self._relay.wait()
        shutil.rmtree(self._socket.parent)
