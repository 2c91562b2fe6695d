"""A private sshd on loopback, with its own keys and settings."""

import getpass
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.servers import LOOPBACK, reserved_port
from support.tools import lacking, need
from support.world import need_overlay, wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
TEMPORARY = Path(tempfile.gettempdir()).resolve()
FAR_PATH = "/usr/local/bin:/usr/bin:/bin"


def seen_from_afar(disk):
    """Words that run a command with `disk` as its temporary folder, in place of ours."""
    if os.geteuid() == 0:
        outer, inner = ["unshare", "-m"], ""
    else:
        outer = ["unshare", "-Urm"]
        inner = f"unshare -U --map-user={os.getuid()} --map-group={os.getgid()}"
    script = f'mount --bind "$1" "$2" && shift 2 && cd / && exec {inner} "$@"'
    return [*outer, "sh", "-c", script, "sh", str(disk), str(TEMPORARY)]


class Sshd:
    """Its sessions see `disk` as the temporary folder. They run as `user`, if root gives one."""

    def __init__(self, user=None):
        need("ssh", "ssh-keygen", "unshare", "/usr/bin/python3")
        need_overlay()
        if not SSHD:
            lacking("sshd is not installed")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="snapcache-test-sshd-"))
        self.disk = self.folder / "disk"
        self.disk.mkdir()
        self.disk.chmod(0o1777)
        self.log = self.folder / "log"
        for key in ("host_key", "key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key]
            subprocess.run(keygen, check=True)
        self._reserved = reserved_port()
        self.port = self._reserved.getsockname()[1]
        self._write_settings(user)
        command = [SSHD, "-D", "-f", self.folder / "sshd_config", "-E", self.log]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(lambda: self.log.exists() and "Server listening" in self.log.read_text())

    def options(self, **more):
        far = TEMPORARY / "far"
        return {"host": "faraway", "config": self.folder / "config", "folder": far} | more

    def near(self, far_path):
        """Where we find what its sessions find at that path."""
        return self.disk / Path(far_path).relative_to(TEMPORARY)

    def close(self):
        self.process.kill()
        self.process.wait()
        self._reserved.close()
        subprocess.run(["chmod", "-R", "u+rwx", self.folder], check=False)
        shutil.rmtree(self.folder)

    def _write_settings(self, user):
        become = ["setpriv", f"--reuid={user}", "--regid=nogroup", "--clear-groups"] if user else []
        words = [*seen_from_afar(self.disk), *become, "env", f"PATH={FAR_PATH}", "sh", "-c"]
        host_key = (self.folder / "host_key.pub").read_text()
        (self.folder / "known_hosts").write_text(f"faraway {host_key}")
        (self.folder / "sshd_config").write_text(
            f"ListenAddress {LOOPBACK}:{self.port}\n"
            f"HostKey {self.folder}/host_key\n"
            f"AuthorizedKeysFile {self.folder}/key.pub\n"
            "AuthenticationMethods publickey\nStrictModes no\nUsePAM no\nPidFile none\n"
            "PermitUserRC no\nAcceptEnv *\n"
            # No login script of the developer's runs. Like many of them, this prints something.
            f"SetEnv HOME={TEMPORARY} ZDOTDIR={self.folder}\n"
            f'ForceCommand echo Welcome; exec {shlex.join(words)} "$SSH_ORIGINAL_COMMAND"\n'
        )
        (self.folder / "config").write_text(
            f"HostName {LOOPBACK}\nPort {self.port}\nUser {getpass.getuser()}\n"
            f"HostKeyAlias faraway\nUserKnownHostsFile {self.folder}/known_hosts\n"
            f"IdentityFile {self.folder}/key\nIdentitiesOnly yes\nIdentityAgent none\n"
            "GlobalKnownHostsFile none\nKexAlgorithms curve25519-sha256\nSendEnv LANG LC_*\n"
        )
