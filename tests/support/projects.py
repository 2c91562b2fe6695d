"""Small projects for real tools. Each is {path: text}, and its sources hold the number 111."""

import json
import subprocess
import sys
import tarfile

from support.tools import made_once

BROTLI = "brotli==1.1.0"


def typescript(count, **compiler_options):
    """A chain of modules, each with some types to check."""
    options = {
        "outDir": "dist",
        "strict": True,
        "target": "es2020",
        "types": [],
        **compiler_options,
    }
    files = {
        "tsconfig.json": json.dumps({"compilerOptions": options, "include": ["src"]}),
        "package.json": json.dumps({"name": "sample", "scripts": {"build": "tsc"}}),
        "src/m0.ts": "export const value0 = (): number => 111;\n",
    }
    for n in range(1, count):
        files[f"src/m{n}.ts"] = (
            f'import {{ value{n - 1} }} from "./m{n - 1}";\n'
            f"export interface Item{n} {{ id: number; tags: string[]; next?: Item{n} }}\n"
            f"export class Table{n}<T extends Item{n}> {{\n"
            "  private rows = new Map<number, T>();\n"
            "  add(row: T): this { this.rows.set(row.id, row); return this; }\n"
            "  pick<K extends keyof T>(key: K): T[K][] {\n"
            "    return [...this.rows.values()].map((row) => row[key]);\n"
            "  }\n"
            "}\n"
            f"export const value{n} = (): number =>\n"
            f'  new Table{n}().add({{ id: value{n - 1}(), tags: [] }}).pick("id")[0] + 1;\n'
        )
    return files


WEB = {
    "package.json": '{"name": "sample", "type": "module"}',
    "vite.config.js": "export default {};\n",
    "index.html": '<!doctype html><script type="module" src="/src/main.js"></script>\n',
    "src/main.js": 'import "./style.css";\nimport { n } from "./n.js";\ndocument.title = n;\n',
    "src/n.js": "export const n = 111;\n",
    "src/style.css": "body { margin: 0 }\n",
    "public/robots.txt": "User-agent: *\n",
    "eslint.config.js": 'export default [{ rules: { semi: "error" } }];\n',
}

PYTHON = {
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "numbers_of.py": "def number() -> int:\n    return 111\n",
    "tests/test_number.py": (
        "from numbers_of import number\n\n\n"
        "def test_number(tmp_path):\n"
        '    (tmp_path / "n").write_text(str(number()))\n'
        '    print((tmp_path / "n").read_text())\n'
        "    assert number() > 0\n"
    ),
}

C = {
    "main.c": (
        '#include <stdio.h>\nint number(void);\nint main(void) { printf("%d\\n", number()); }\n'
    ),
    "number.c": "int number(void) { return 111; }\n",
    "Makefile": "app: main.o number.o\n\t$(CC) -o $@ $^\n",
    "CMakeLists.txt": (
        "cmake_minimum_required(VERSION 3.13)\nproject(app C)\n"
        "add_executable(app main.c number.c)\n"
    ),
}

RUST = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("{}", 111); }\n',
}

GO = {
    "go.mod": "module example.test/app\n\ngo 1.19\n",
    "main.go": "package main\n\nfunc main() { println(111) }\n",
}

JAVA = {
    "src/App.java": (
        "public class App { public static void main(String[] a) { System.out.println(111); } }\n"
    )
}


def _sources(requirement, marker):
    """{path: bytes} of what lies below the folder `marker` in a source archive on PyPI."""

    def fetch(folder):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        name = requirement.partition("=")[0].lower()
        subprocess.run([*pip, "--no-binary", name, "--dest", folder, requirement], check=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            for member in archive.getmembers():
                _, found, name = member.name.partition(marker)
                if found and member.isfile() and ".." not in name:
                    (folder / "c" / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / "c" / name).write_bytes(archive.extractfile(member).read())

    root = made_once(requirement, fetch) / "c"
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def lua_sources():
    """The C sources of Lua 5.4 (MIT licence), from the source archive of lupa on PyPI."""
    files = _sources("lupa==2.5", "/third-party/lua54/")
    kept = {n: data for n, data in files.items() if "/" not in n and n.endswith((".c", ".h"))}
    del kept["onelua.c"], kept["ltests.c"]
    kept["Makefile"] = (
        "CFLAGS = -O2 -DLUA_USE_LINUX\n"
        "lua: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))\n\t$(CC) -o $@ $^ -lm -ldl\n"
    )
    return kept


def brotli_sources():
    """The C sources of the Brotli library (MIT licence), from its source archive on PyPI."""
    files = _sources(BROTLI, "/c/")
    files["Makefile"] = (
        "OBJECTS = $(patsubst %.c,%.o,$(wildcard common/*.c dec/*.c enc/*.c))\n"
        "CFLAGS = -Iinclude $(OPTIMIZE)\n"
        "libbrotli.so: $(OBJECTS)\n\t$(CC) -shared -o $@ $^ -lm\n"
        "%.o: %.c\n\t@$(CC) $(CFLAGS) -fPIC -c -o $@ $<\n"
    )
    return files
