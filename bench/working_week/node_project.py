"""A pnpm monorepo of four packages of TanStack Query, whose tarballs ship their sources."""

import functools
import json
import os
import subprocess
import tarfile

import peers
from support.tools import made_once, need, npm_packages
from working_week.lockfiles import locked
from working_week.project import Project, Setup

VERSION = "5.62.0"
CORE, PERSIST = "query-core", "query-persist-client-core"
SYNC, ASYNC = "query-sync-storage-persister", "query-async-storage-persister"
NEEDS = {CORE: (), PERSIST: (CORE,), SYNC: (CORE, PERSIST), ASYNC: (PERSIST,)}
TOOLS = {
    "eslint": "9.36.0",
    "typescript": peers.VERSIONS["typescript"],
    "typescript-eslint": "8.46.0",
}
NODE_TYPES = ("22.10.0", "22.15.0")
SCRIPTS = {"build": "tsc", "lint": "eslint src", "test": "node --test"}
INSTALL = ("pnpm install --frozen-lockfile --offline",)
COMPILER_OPTIONS = {
    "declaration": True,
    "module": "node16",
    "skipLibCheck": True,
    "strict": True,
    "target": "es2022",
    "types": ["node"],
}
ESLINT_CONFIG = """\
import typescript from "typescript-eslint";

// Findings are warnings, so that the command succeeds.
export default typescript.configs.recommended.map(({ rules = {}, ...config }) => ({
  ...config,
  linterOptions: { noInlineConfig: true },
  rules: Object.fromEntries(
    Object.entries(rules).map(([name, level]) => [name, level === "off" ? "off" : "warn"]),
  ),
}));
"""
# The tarballs have no tests. This one prints what the week's edits added, so a stale log shows.
TEST = """\
const assert = require("node:assert");
const { readdirSync } = require("node:fs");
const { test } = require("node:test");
const { name, dependencies } = require("./package.json");

test("every module loads", () => {
  const own = readdirSync("dist").filter((file) => file.endsWith(".js"));
  const modules = [...own.map((file) => `./dist/${file}`), ...Object.keys(dependencies)];
  const exported = modules.flatMap((module) => Object.keys(require(module)));
  assert.ok(exported.length > 0);
  console.log(`loaded:${name}:${exported.filter((key) => key.startsWith("revision")).sort()}`);
});
"""
TURBO_SETTINGS = {
    "globalDependencies": ["tsconfig.base.json", "eslint.config.mjs"],
    "tasks": {
        "build": {"dependsOn": ["^build"], "outputs": ["dist/**"]},
        "lint": {},
        "test": {"dependsOn": ["build"]},
    },
}
NX_SETTINGS = {
    "analytics": False,
    "neverConnectToCloud": True,
    "namedInputs": {"default": ["{projectRoot}/**/*", "{workspaceRoot}/tsconfig.base.json"]},
    "targetDefaults": {
        "build": {"cache": True, "dependsOn": ["^build"], "outputs": ["{projectRoot}/dist"]},
        "lint": {"cache": True, "inputs": ["default", "{workspaceRoot}/eslint.config.mjs"]},
        "test": {"cache": True, "dependsOn": ["build"]},
    },
}


def _sources(package):
    requirement = f"@tanstack/{package}@{VERSION}"

    def fetch(folder):
        subprocess.run(["npm", "pack", "--silent", requirement], cwd=folder, check=True, stdout=2)

    with tarfile.open(next(made_once(f"tarball {requirement}", fetch).glob("*.tgz"))) as archive:
        return {
            member.name.removeprefix("package/"): archive.extractfile(member).read()
            for member in archive
            if member.isfile() and member.name.startswith("package/src/")
        }


def _files():
    files = {
        ".gitignore": peers.IGNORED,
        "README.md": "# Query\n",
        "eslint.config.mjs": ESLINT_CONFIG,
        "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
        "tsconfig.base.json": json.dumps({"compilerOptions": COMPILER_OPTIONS}),
    }
    settings = {"extends": "../../tsconfig.base.json", "include": ["src"]}
    settings["compilerOptions"] = {"outDir": "dist"}
    for package, needs in NEEDS.items():
        manifest = {"name": f"@tanstack/{package}", "version": VERSION, "main": "dist/index.js"}
        manifest["scripts"] = SCRIPTS
        manifest["dependencies"] = {f"@tanstack/{name}": "workspace:*" for name in needs}
        own = {
            "README.md": f"# {package}\n",
            "load.test.js": TEST,
            "package.json": json.dumps(manifest),
            "tsconfig.json": json.dumps(settings),
        }
        files |= {f"packages/{package}/{n}": v for n, v in (_sources(package) | own).items()}
    return files


def _turbo_variables(machine):
    return {"TURBO_API": machine.team_url, "TURBO_TOKEN": "week", "TURBO_TEAM": "week"}


def _nx_variables(machine):
    return {
        "NX_SELF_HOSTED_REMOTE_CACHE_SERVER": machine.team_url,
        "NX_DAEMON": "false" if machine.is_ci else "true",
    }


def pnpm():
    need("node", "npm")
    files = _files()
    folders = [npm_packages(peers.PNPM) / ".bin", peers.node_folder(), os.environ["PATH"]]
    variables = {
        "PATH": os.pathsep.join(map(str, folders)),
        "npm_config_store_dir": str(made_once("the week's pnpm store", lambda folder: None)),
    }

    def manifests(peer=None, settings=None):
        """A peer is a dependency of the repository, as its manual says."""

        @functools.cache
        def make(is_upgraded):
            tools = TOOLS | {"@types/node": NODE_TYPES[is_upgraded]}
            tools |= {peer: peers.VERSIONS[peer]} if peer else {}
            root = {"name": "query", "private": True, "packageManager": peers.PNPM}
            own = {"package.json": json.dumps(root | {"devDependencies": tools})}
            own |= {f"{peer}.json": json.dumps(settings)} if peer else {}
            line = "pnpm install --no-frozen-lockfile --prefer-offline"
            return own | locked(files | own, line, "pnpm-lock.yaml", **variables)

        return make

    turbo = "node_modules/.bin/turbo run build lint test"
    nx = "node_modules/.bin/nx run-many -t build lint test --output-style=static"
    return Project(
        title="a pnpm monorepo",
        files=files,
        edited={
            "leaf": [f"packages/{SYNC}/src/index.ts", f"packages/{ASYNC}/src/asyncThrottle.ts"],
            "shared": [f"packages/{CORE}/src/utils.ts", f"packages/{CORE}/src/types.ts"],
            "docs": ["README.md", f"packages/{CORE}/README.md"],
        },
        # The linter warns of `any`, so its count changes too.
        code="\nexport const revisionNUMBER: any = NUMBER\n",
        comment="//",
        outputs=("packages/*/dist/*", "node_modules/@types/node/package.json"),
        printed=r"loaded:\S+|\d+ problems? \(.*\)",
        plain=Setup("plain", tuple(f"pnpm -r run {s}" for s in SCRIPTS), INSTALL, manifests()),
        peers=(
            Setup(
                "turbo",
                (turbo,),
                INSTALL,
                manifests("turbo", TURBO_SETTINGS),
                _turbo_variables,
                (".turbo",),
            ),
            Setup("Nx", (nx,), INSTALL, manifests("nx", NX_SETTINGS), _nx_variables, (".nx",)),
        ),
        at_most=1.0,
        aim=0.7,
        has_installer=True,
        variables=variables,
    )
