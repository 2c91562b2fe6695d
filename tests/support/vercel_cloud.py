"""A stand-in for Vercel's Sandbox API, after the SDK's source. Its models check each message.

As there: a command's output is text, its log is replayed from the start, a request holds at most
1 MB, and a session's time can be extended only up to a limit.
"""

import base64
import codecs
import json
import time

from vercel.sandbox._internal import api_client as models

from support.clouds import TOKEN, Cloud, Machine, RefusalError

_SESSION = "/v2/sandboxes/sessions/*"
_CREATION_FIELDS = {
    field.serialization_alias or name
    for name, field in models._CreateSandboxRequest.model_fields.items()
}


def checked(model, reply):
    model.model_validate(reply)
    return reply


class Vercel(Cloud):
    STREAM_TYPE = "application/x-ndjson"
    ROUTES = {  # noqa: RUF012
        "POST /v3/sandboxes": "create",
        "GET /v2/sandboxes/*": "get",
        "DELETE /v2/sandboxes/*": "delete",
        f"POST {_SESSION}/stop": "stop",
        f"POST {_SESSION}/extend-timeout": "extend",
        f"POST {_SESSION}/cmd": "start_process",
        f"POST {_SESSION}/cmd/*/stdin": "write",
        f"GET {_SESSION}/cmd/*/logs": "output",
    }
    longest_seconds = 45 * 60

    def variables(self):
        return {
            "SNAPCACHE_VERCEL_URL": self.url,
            "VERCEL_TOKEN": TOKEN,
            "VERCEL_TEAM_ID": "team_1",
            "VERCEL_PROJECT_ID": "prj_1",
            "VERCEL_TELEMETRY_DISABLED": "1",
        }

    def check_credentials(self, request, *_):
        if (request.token, request.query.get("teamId")) != (TOKEN, "team_1"):
            raise RefusalError(403, "forbidden", "Not authorized")
        if len(request.raw) > 1_000_000:
            raise RefusalError(413, "payload_too_large")

    def error_body(self, request, refusal):
        return {"error": {"code": refusal.code, "message": str(refusal)}}

    def expire(self, machine):
        machine.stop()

    def create(self, request):
        body = request.body
        assert set(body) <= _CREATION_FIELDS and body["projectId"] == "prj_1"
        seconds, is_persistent = body.get("timeout", 300_000) / 1000, body.get("persistent", True)
        if seconds > self.longest_seconds:
            raise RefusalError(400, "bad_request", "the timeout is above the plan's limit")
        with self.lock:
            machine = Machine(self, body["name"], is_persistent=is_persistent, seconds=seconds)
            machine.limit = seconds
            self.machines[machine.name] = machine
        return self._described(machine)

    def get(self, request, name):
        with self.lock:
            machine = self._named(name)
            if request.query.get("resume") == "true" and not machine.is_on:
                if machine.status == "stopping":
                    raise RefusalError(422, "sandbox_stopping")
                if not machine.is_persistent:
                    raise RefusalError(410, "snapshot_not_found")
                machine.boot()
                machine.limit = machine.seconds
            return self._described(machine)

    def delete(self, request, name):
        with self.lock:
            reply = self._described(machine := self._named(name))
            machine.delete()
        return reply

    def stop(self, request, session):
        with self.lock:
            machine = self._session(session, ("pending", "running"))
            machine.stop()
        return checked(models._RuntimeSessionResponse, self._described(machine))

    def extend(self, request, session):
        machine, seconds = self._session(session), request.body["duration"] / 1000
        if seconds < 1 or machine.limit + seconds > self.longest_seconds:
            raise RefusalError(400, "bad_request", "the timeout is above the plan's limit")
        machine.limit += seconds
        machine.deadline += seconds
        return checked(models._RuntimeSessionResponse, self._described(machine))

    def start_process(self, request, session):
        body = request.body
        argv = [body["command"], *body["args"]]
        assert "env" not in body
        with self.lock:
            name = self._session(session).start(
                argv, has_stdin=body.get("attachStdin"), merges=False, log_limit=None
            )
        if not name:
            raise RefusalError(400, "executable_not_found", f"{argv[0]}: executable not found")
        command = {"id": name, "name": argv[0], "args": argv[1:], "cwd": "/"}
        command |= {"sessionId": session, "exitCode": None, "startedAt": int(time.time() * 1000)}
        return checked(models._CommandResponse, {"command": command})

    def write(self, request, session, name):
        process, body = self._session(session).processes[name], request.body
        with process.writing:
            offset = body.get("offset", process.written)
            assert offset <= process.written
            try:
                process.write(base64.b64decode(body.get("data", ""))[process.written - offset :])
            except (BrokenPipeError, ValueError):
                raise RefusalError(400, "command_stdin_unavailable") from None
            if body.get("close"):
                process.popen.stdin.close()
            return checked(models._CommandStdinResponse, {"bytesWritten": process.written})

    def output(self, request, session, name):
        machine = self._session(session)
        return self._records(machine, self.follow(machine.processes[name]))

    def _records(self, machine, pieces):
        decoder = codecs.getincrementaldecoder("utf-8")
        decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}
        for _, (stream, data) in pieces:
            yield json.dumps({"stream": stream, "data": decoders[stream].decode(data)}) + "\n"
        if not machine.is_on:
            error = {"code": "sandbox_stream_closed", "message": "Sandbox stream was closed"}
            yield json.dumps({"stream": "error", "data": error}) + "\n"

    def _named(self, name):
        if name not in self.machines or self.machines[name].is_deleted:
            raise RefusalError(404, "not_found", "Sandbox not found")
        return self.machines[name]

    def _session(self, session, allowed=("running",)):
        name, _, boot = session.rpartition("_")
        machine = self._named(name)
        if machine.status not in allowed or machine.boots != int(boot):
            raise RefusalError(410, "sandbox_stopped", "Sandbox has stopped")
        return machine

    def _described(self, machine):
        session = f"{machine.name}_{machine.boots}"
        shared = {"status": machine.status, "projectId": "prj_1"}
        reply = {
            "sandbox": shared | {"name": machine.name, "currentSessionId": session},
            "session": shared | {"id": session, "timeout": int(machine.limit * 1000)},
            "routes": [],
        }
        return checked(models._SandboxResponse, reply)
