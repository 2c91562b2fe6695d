"""A cargo workspace of regex, aho-corasick, memchr and a program, from Debian 12's packages."""

import functools
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from peers import read_tree, sccache_program
from support.tools import made_once, need
from working_week.lockfiles import locked
from working_week.project import Project, Setup

PACKAGES = (
    "librust-aho-corasick-dev=0.7.19-1",
    "librust-memchr-dev=2.5.0-1",
    "librust-regex-dev=1.7.1-1",
    "librust-regex-syntax-dev=0.6.27-1",
    "librust-semver-0.9-dev=0.9.0-4",
    "librust-semver-dev=1.0.14-1",
    "librust-semver-parser-0.7-dev=0.7.0-1+b1",
)
MEMBERS = {"aho-corasick": "0.7.19", "memchr": "2.5.0", "regex": "1.7.1"}
SEMVER = ("0.9", "1.0")
WORKSPACE = """\
[workspace]
resolver = "2"
members = ["app", "aho-corasick", "memchr", "regex"]
default-members = ["app"]

[patch.crates-io]
aho-corasick = { path = "aho-corasick" }
memchr = { path = "memchr" }
"""
# Other crates lie outside the checkout, as they do in cargo's home folder.
CONFIG = """\
[source.crates-io]
replace-with = "debian"

[source.debian]
directory = "{}"
"""
APP = """\
[package]
name = "app"
version = "1.0.0"
edition = "2021"

[dependencies]
regex = {{ path = "../regex", default-features = false, features = ["std", "perf-literal"] }}
semver = "{}"
"""
MAIN = """\
fn main() {
    let pattern = regex::Regex::new(r"[0-9]+\\.[0-9]+\\.[0-9]+").unwrap();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        for found in pattern.find_iter(&line) {
            println!("{:?}", semver::Version::parse(found.as_str()));
        }
    }
}
"""
CODE = """
/// Kept in the output, although nothing uses it.
#[used]
pub static REVISION_NUMBER: u32 = NUMBER;
"""
# A member's unused dependencies would have to be in the registry too, so its tests' go.
_DEV_DEPENDENCIES = re.compile(rb"^\[dev-dependencies.*\n(?:(?!\[).*\n)*", re.MULTILINE)
# So do the optional ones of memchr.
MEMCHR = """\
[package]
name = "memchr"
version = "2.5.0"
edition = "2018"

[features]
default = ["std"]
std = []
"""


def _registry():
    def unpack(folder):
        subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)

    return made_once(" ".join(PACKAGES), unpack) / "usr/share/cargo/registry"


def _files(registry):
    files = {
        "Cargo.toml": WORKSPACE,
        ".cargo/config.toml": CONFIG.format(registry),
        ".gitignore": "/target\n",
        "app/src/main.rs": MAIN,
    }
    for member, version in MEMBERS.items():
        for name, (_, content) in read_tree(registry / f"{member}-{version}").items():
            files[f"{member}/{name}"] = content
        files[f"{member}/Cargo.toml"] = _DEV_DEPENDENCIES.sub(b"", files[f"{member}/Cargo.toml"])
    return files | {"memchr/Cargo.toml": MEMCHR}


def cargo():
    need("cargo", "apt-get", "dpkg-deb", "micromamba")
    files = _files(_registry())

    @functools.cache
    def manifests(is_upgraded):
        app = {"app/Cargo.toml": APP.format(SEMVER[is_upgraded])}
        return app | locked(files | app, "cargo generate-lockfile --offline", "Cargo.lock")

    def variables(machine):
        return {
            "RUSTC_WRAPPER": sccache_program(),
            "SCCACHE_SERVER_UDS": str(machine.home / "sccache.socket"),
            "SCCACHE_IDLE_TIMEOUT": "0",
            "SCCACHE_WEBDAV_ENDPOINT": f"{machine.team_url}/sccache",
        }

    # A release build is not incremental, and sccache caches nothing that is.
    plain = Setup("plain", ("cargo build --release --frozen -j2",), files=manifests)
    return Project(
        title="a Rust workspace",
        files=files,
        edited={
            "leaf": ["app/src/main.rs", "regex/src/expand.rs"],
            "shared": ["memchr/src/lib.rs"],
            "docs": ["regex/README.md"],
        },
        code=CODE,
        comment="//",
        outputs=("target/release/app", "target/release/deps/*.rlib"),
        plain=plain,
        peers=(replace(plain, name="sccache", variables=variables),),
        at_most=1.2,
        aim=0.7,
        variables={
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            # One path on every machine, since sccache hashes it.
            "CARGO_HOME": str(made_once("the week's cargo home", lambda folder: None)),
        },
    )
