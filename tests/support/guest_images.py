"""Makes a Debian 12 guest's kernel and disks. It runs nothing of the guest's, so any CPU can."""

import compileall
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from support.tools import made_once, need
from support.world import REPOSITORY

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
USER = 1000
_PACKAGES = (
    *("base-files", "bash", "busybox-static", "coreutils", "dash", "diffutils", "findutils", "gcc"),
    *("git", "grep", "libc-bin", "libc6-dev", "make", "python3", "sed", "tar", "util-linux"),
    *("crun", "podman", "uidmap"),
)
_MODULES = ("virtio_pci", "virtio_blk", "ext4", "overlay")
_SITE = "lib/python3.11/site-packages"
# What the packages' own scripts would have made.
_FILES = {
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\nuser:x:{USER}:{USER}::/home/user:/bin/sh\n",
    "etc/group": f"root:x:0:\nuser:x:{USER}:\n",
    "etc/subuid": "user:100000:65536\n",
    "etc/subgid": "user:100000:65536\n",
    "etc/hosts": "127.0.0.1 localhost\n",
}
_INIT = """#!/busybox sh
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs none /dev
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 /dev/vdb /root/opt
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /opt/guest/boot.sh
"""


def _run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, **options).stdout


def system_of(architecture):
    """A folder with `kernel`, `initramfs` and `root.img`."""
    need("mmdebstrap", "depmod", "cpio", "mke2fs")
    packages = (*_PACKAGES, f"linux-image-cloud-{architecture}")

    def build(folder):
        root = folder / "root"
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
        _run(
            *("mmdebstrap", "--quiet", "--variant=extract", "--skip=check/empty"),
            *(f"--architectures={architecture}", f"--include={','.join(packages)}"),
            *("--format=directory", "bookworm", root),
        )
        _complete(root)
        (kernel,) = root.glob("boot/vmlinuz-*")
        _write_initramfs(root, kernel.name.removeprefix("vmlinuz-"), folder)
        kernel.rename(folder / "kernel")
        _run("mke2fs", "-qt", "ext4", "-d", root, folder / "root.img", "3G")
        shutil.rmtree(root)

    return made_once(f"guest {packages} {_FILES} {_MODULES} {_INIT}", build)


def _complete(root):
    for name in ("bin", "sbin", "lib", "lib64"):
        if (root / name).is_dir() and not (root / name).is_symlink():
            _run("cp", "-a", "--remove-destination", f"{root / name}/.", root / "usr" / name)
            shutil.rmtree(root / name)
        if not (root / name).is_symlink():
            (root / name).symlink_to(f"usr/{name}")
    for name, text in _FILES.items():
        (root / name).write_text(text)
    for name in ("opt", "home/user", "proc", "sys", "dev", "run"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "usr/bin/cc").symlink_to("gcc")
    compileall.compile_dir(root / "usr/lib/python3.11", quiet=2, workers=0)


def _write_initramfs(root, version, folder):
    _run("depmod", "--basedir", root, version)
    lines = _run("modprobe", "-d", root, "-S", version, "--show-depends", "-a", *_MODULES)
    paths = [line.split()[1] for line in lines.decode().splitlines() if line.startswith("insmod")]
    (tree := folder / "initramfs.d" / "modules").mkdir(parents=True)
    for number, path in enumerate(dict.fromkeys(paths)):
        shutil.copy(path, tree / f"{number:02}.ko")
    shutil.copy(root / "usr/bin/busybox", tree.parent)
    (tree.parent / "init").write_text(_INIT)
    (tree.parent / "init").chmod(0o755)
    _run("sh", "-c", "find . | cpio --quiet -o -H newc > ../initramfs", cwd=tree.parent)


def write_product_disk(architecture, disk, *folders):
    """The guest's /opt: this checkout in a virtual environment, and a copy of each folder."""
    needed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    platforms = [f"manylinux_2_{minor}" for minor in (17, 28, 34)] + ["manylinux2014", "manylinux1"]

    def install(folder):
        _run(
            *(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / _SITE),
            *("--only-binary=:all:", "--python-version=3.11", "--no-warn-conflicts"),
            *(f"--platform={name}_{MACHINES[architecture]}" for name in platforms),
            *needed,
        )

    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        venv = shutil.copytree(made_once(f"{architecture} {needed}", install), Path(top, "venv"))
        for package in ("snapcache", "store/snapcache_store"):
            shutil.copytree(REPOSITORY / package, venv / _SITE / Path(package).name)
        (venv / "bin").mkdir()
        (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
        (venv / "bin/python").symlink_to("/usr/bin/python3")
        script = (REPOSITORY / "scripts/snapcache").read_text().partition("\n")[2]
        (venv / "bin/snapcache").write_text(f"#!/opt/venv/bin/python\n{script}")
        (venv / "bin/snapcache").chmod(0o755)
        for folder in folders:
            shutil.copytree(folder, Path(top, folder.name))
        compileall.compile_dir(venv, quiet=2, workers=0)
        _run("mke2fs", "-qt", "ext4", "-d", top, disk, "400M")
