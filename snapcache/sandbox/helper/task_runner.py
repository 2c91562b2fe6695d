"""The process that carries out one `run`, `run_wasm` or `verify_run` of the API.

The engine forks and takes signals, so it needs a main thread of its own. The arguments are a
descriptor for the answer, a verb and its flags. The standard streams are the command's.
"""

from __future__ import annotations

import gc
import marshal
import os
import sys

from snapcache.engine.events import Events
from snapcache.plans.dispatch import carry_out
from snapcache.plans.invocation import live
from snapcache.plans.memory import recall
from snapcache.plans.plan import RUN
from snapcache_store.files import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from snapcache.plans.plan import Plan
    from snapcache.plans.result import Result
    from snapcache.settings.context import Context


def main() -> None:
    """Answers with `fields`, as the report has them; or with only an `error`."""
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)  # or it would be the command's, and a part of the key
    answer: dict[str, object] = {}

    def keep(result: Result) -> None:
        answer.update(
            fields=result.fields(), status=result.outcome.status, error=result.outcome.error
        )

    def work(context: Context) -> int:
        if context.words[0] == "verify":
            answer.update(fields=_verify(context))
        else:
            carry_out(context, recall(context) or _new_plan(context), Events(), keep)
        write_all(descriptor, marshal.dumps(answer))
        return 0

    gc.disable()  # A hit makes little garbage.
    live(sys.argv[2:], work, lambda error: write_all(descriptor, marshal.dumps({"error": error})))


def _new_plan(context: Context) -> Plan:
    gc.enable()
    from snapcache.flags.parsing import parse_words

    if context.words[0] == RUN:
        from snapcache.flags.run import run_flags, run_plan

        return parse_words(context, run_flags, run_plan, takes_command=True)
    from snapcache.flags.wasm import wasm_flags, wasm_plan

    return parse_words(context, wasm_flags, wasm_plan, takes_command=False)


def _verify(context: Context) -> object:
    gc.enable()
    import json

    from snapcache.flags.parsing import parse_words
    from snapcache.flags.verify import verify_flags, verify_request
    from snapcache.operations.verify import CheckEvents, verification_fields, verify

    request = parse_words(context, verify_flags, verify_request, takes_command=True)
    fields = verification_fields(verify(context, request, CheckEvents()))
    # Paths become text, and tuples lists, as `verify --json` has them.
    return json.loads(json.dumps(fields, default=os.fsdecode))
