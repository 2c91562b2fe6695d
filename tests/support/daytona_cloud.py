"""A stand-in for version 2 of Daytona's API, after the SDK's source. Its models check each message.

As there: a log is bounded, a write to stdin has no offset, a sandbox's own calls take only its own
token, and only a persistent one can stop. It also has the quirks of the API's earlier version: the
streams are merged, nothing cancels a process, and making a folder makes its parents.
"""

import base64
import json
import os
import time
from datetime import UTC, datetime, timedelta

from daytona.v2._gen import api, toolbox

from support.clouds import TOKEN, Cloud, Machine, RefusalError
from support.sshd import TEMPORARY

# The SDK does not state the real one.
_LOG_LIMIT = 1 << 20


def checked(model, message):
    model.from_dict(message)
    assert set(message) <= {field.alias or name for name, field in model.model_fields.items()}
    return message


def _event(kind, payload):
    return f"event: {kind}\nid: {payload['cursor']}\ndata: {json.dumps(payload)}\n\n"


def _moment(**later):
    return (datetime.now(UTC) + timedelta(**later)).strftime("%Y-%m-%dT%H:%M:%SZ")


class Daytona(Cloud):
    STREAM_TYPE = "text/event-stream"
    ROUTES = {  # noqa: RUF012
        "POST /sandboxes": "create",
        "GET /sandboxes/search": "search",
        "GET /sandboxes/batch-wait": "wait",
        "GET /sandboxes/*": "get",
        "DELETE /sandboxes/*": "delete",
        "POST /sandboxes/*/start": "resume",
        "POST /sandboxes/*/stop": "stop",
        "POST /sandboxes/*/access-token": "mint",
        "PATCH /sandboxes/*/lifecycle-policy": "extend",
        "POST /toolbox/*/processes": "start_process",
        "POST /toolbox/*/processes/*/stdin": "write",
        "GET /toolbox/*/processes/*/logs": "output",
        "POST /toolbox/*/processes/*/signals": "cancel",
        "POST /toolbox/*/files/folder": "make_folder",
    }

    def variables(self):
        return {"DAYTONA_V2_API_URL": self.url, "DAYTONA_API_KEY": TOKEN}

    def check_credentials(self, request, *groups):
        if request.token != (f"{TOKEN}-{groups[0]}" if "/toolbox/" in request.path else TOKEN):
            raise RefusalError(401, "UNAUTHORIZED", "invalid credentials")

    def error_body(self, request, refusal):
        source = "DAYTONA_DAEMON" if "/toolbox/" in request.path else "DAYTONA_API"
        return {"code": refusal.code, "message": str(refusal), "source": source}

    def expire(self, machine):
        (machine.delete if machine.on_timeout == "delete" else machine.stop)()

    def create(self, request):
        body = checked(api.CreateSandboxRequest, request.body)
        policy, is_persistent = body.get("lifecycle_policy", {}), body.get("persistent", False)
        assert "env" not in body and (is_persistent or policy.get("on_timeout") != "stop")
        seconds = policy.get("timeout_seconds", 300)
        with self.lock:
            machine = Machine(self, body["name"], is_persistent=is_persistent, seconds=seconds)
            machine.id, machine.labels = f"sbx_{os.urandom(8).hex()}", body.get("labels", {})
            machine.on_timeout = policy.get("on_timeout", "delete")
            self.machines[machine.id] = machine
        reply = {"id": machine.id, "name": machine.name, "status": machine.status}
        reply |= {"toolbox_proxy_url": f"{self.url}/toolbox", "wait_cap_seconds": 0}
        return checked(api.SandboxCreateOperation, reply)

    def search(self, request):
        labels = json.loads(request.query["labels"]).items()
        found = [
            self._described(machine) | {"cursor": machine.id}
            for machine in self.existing()
            if labels <= machine.labels.items()
        ]
        page = {"sandboxes": found, "total": len(found), "total_relation": "eq"}
        return checked(api.SandboxSearchPage, page)

    def wait(self, request):
        machines = [self.machines[id] for id in request.query["ids"].split(",")]
        self._hold(request, machines)
        return checked(api.SandboxList, {"sandboxes": list(map(self._described, machines))})

    def get(self, request, id):
        self._hold(request, [machine := self._known(id)])
        return self._described(machine)

    def delete(self, request, id):
        return self._change(id, Machine.delete, "pending", "running", "stopping", "stopped")

    def resume(self, request, id):
        return self._change(id, Machine.boot, "stopped")

    def stop(self, request, id):
        assert self._known(id).is_persistent
        return self._change(id, Machine.stop, "running")

    def mint(self, request, id):
        checked(api.MintSandboxAccessTokenRequest, request.body)
        reply = {"access_token": f"{TOKEN}-{self._known(id).id}", "expires_at": _moment(hours=1)}
        reply |= {"operations": request.body.get("operations", []), "token_type": "Bearer"}
        return checked(api.SandboxAccessToken, reply)

    def extend(self, request, id):
        body, machine = (
            checked(api.UpdateSandboxLifecyclePolicyRequest, request.body),
            self._known(id),
        )
        if machine.is_deleted:
            raise RefusalError(409, "CONFLICT", "the sandbox is deleted")
        machine.seconds = body["timeout_seconds"]
        machine.deadline = time.monotonic() + machine.seconds
        reply = {"id": id, "lifecycle_policy": self._described(machine)["lifecycle_policy"]}
        return checked(api.SandboxLifecyclePolicy, reply)

    def start_process(self, request, id):
        body = checked(toolbox.CreateProcessRequest, request.body)
        assert "env" not in body
        with self.lock:
            name = self._running(id).start(
                body["argv"], has_stdin=body["stdin"] == "open", merges=True, log_limit=_LOG_LIMIT
            )
        if not name:
            raise RefusalError(400, "PROCESS_START_FAILED", f"{body['argv'][0]}: not found")
        reply = {name: body[name] for name in ("argv", "keepLogs", "kind", "stdin") if name in body}
        reply |= {"id": name, "createdAt": _moment(), "cwd": "/", "kind": "exec"}
        return checked(toolbox.ProcessDto, reply | {"state": "running", "truncatedHead": False})

    def write(self, request, id, name):
        body, process = checked(toolbox.StdinRequest, request.body), self._process(id, name)
        is_encoded = body.get("encoding") == "base64"
        with process.writing:
            try:
                process.write(
                    base64.b64decode(body["data"]) if is_encoded else body["data"].encode()
                )
            except (BrokenPipeError, ValueError):
                raise RefusalError(409, "STDIN_CLOSED", "stdin is closed") from None
            if body["eof"]:
                process.popen.stdin.close()
        return {}

    def output(self, request, id, name):
        assert (request.query["follow"], request.query["encoding"]) == ("true", "base64")
        process, start = self._process(id, name), int(request.query.get("cursor", 0))
        return self._events(self.machines[id], process, self.follow(process, start))

    def cancel(self, request, id, name):
        raise RefusalError(400, "UNSUPPORTED_OPERATION", "a process can't be signalled")

    def make_folder(self, request, id):
        path = os.path.relpath(request.query["path"], TEMPORARY)
        (self._running(id).disk / path).mkdir(parents=True, exist_ok=True)
        return {}

    def _events(self, machine, process, pieces):
        for number, piece in pieces:
            cursor = {"cursor": str(number + 1)}
            if piece:
                frame = {"channel": piece[0], "data": base64.b64encode(piece[1]).decode()}
                frame |= {"timestamp": int(time.time() * 1000)}
                yield _event("log", checked(toolbox.LogFrameDto, frame | cursor))
            else:
                lost = {"message": "evicted", "firstAvailableCursor": str(process.evicted)}
                yield _event("warning", checked(toolbox.ProcessWarningEventDto, lost | cursor))
        if machine.is_on:
            yield _event("eof", {"cursor": str(len(process.log) + 1)})

    def _hold(self, request, machines):
        deadline = time.monotonic() + int(request.query.get("timeout_ms", 0)) / 1000
        while time.monotonic() < deadline and all(
            machine.status in ("pending", "stopping", "deleting") for machine in machines
        ):
            time.sleep(0.01)

    def _change(self, id, change, *allowed):
        with self.lock:
            machine = self._known(id)
            if machine.status not in allowed:
                raise RefusalError(409, "CONFLICT", f"the sandbox is {machine.status}")
            change(machine)
        return checked(api.AsyncOperation, {"id": id, "status": machine.status})

    def _known(self, id):
        if id not in self.machines:
            raise RefusalError(404, "NOT_FOUND", "no such sandbox")
        return self.machines[id]

    def _running(self, id):
        if self._known(id).status != "running":
            raise RefusalError(409, "SANDBOX_NOT_RUNNING", "the sandbox is not running")
        return self.machines[id]

    def _process(self, id, name):
        if name not in self._running(id).processes:
            raise RefusalError(404, "PROCESS_NOT_FOUND", "no such process")
        return self.machines[id].processes[name]

    def _described(self, machine):
        policy = {"timeout_seconds": machine.seconds, "on_timeout": machine.on_timeout}
        reply = {"id": machine.id, "name": machine.name, "status": machine.status}
        reply |= {"class": "linux", "cpu": 1, "cores_max": 1, "disk_mib": 1024, "memory_mib": 1024}
        reply |= {"port_map": [], "region_id": "us", "labels": machine.labels}
        reply |= {"persistent": machine.is_persistent, "toolbox_proxy_url": f"{self.url}/toolbox"}
        return checked(
            api.Sandbox, reply | {"lifecycle_policy": policy | {"wake_on_request": False}}
        )
