"""`snapcache wasm`."""

from __future__ import annotations

from typing import Any

import click

from snapcache.cli.console import carry_out_aloud
from snapcache.flags.wasm import wasm_flags, wasm_plan
from snapcache.settings.context import Context


@click.command("wasm")
@wasm_flags
@click.pass_obj
def command(context: Context, /, **flags: Any) -> int:
    """Run a wasm module, fenced and deterministic, or replay it.

    MODULE is a .wasm or .wat file, or a wasm task in snapcache.toml. It sees only what it is
    given, so its record is valid on every machine, and it need not be trusted.

    \b
    Examples:
      snapcache wasm examples/wasm/add.wat --invoke add -- 2 40
      snapcache wasm esbuild.wasm --in src --out dist -- src/app.ts --bundle --outdir=dist
      snapcache wasm filter.wasm --fuel 1e9 --timeout 5s --memory 64M < data.csv
    """
    return carry_out_aloud(context, wasm_plan(context, **flags))
