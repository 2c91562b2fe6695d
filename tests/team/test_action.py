"""The steps of action.yml, as a runner would take them."""

import json
import re
import subprocess
import sys

import pytest

from snapcache.records.key import RECORDS
from snapcache.records.storage import record_id
from support.faults import places_of
from support.tools import need
from support.workflows import Job, our_action
from support.world import REPOSITORY

SECRET = "Zq81xLm04Tt7vB2nKd93"
# Every job here has a temporary folder of its own, which PATH would carry into the key.
RUN = "snapcache run --pass-env PATH"


def test_githubs_cache_carries_records_to_the_next_job_and_no_secret(machine):
    caches = {}
    first = Job(machine(DEPLOY_TOKEN=SECRET), caches)
    first.use()
    first.shell(f"{RUN} -- cp in.txt out")
    first.shell(f"{RUN} --pass-env DEPLOY_TOKEN -- printenv DEPLOY_TOKEN")
    first.shell(f"{RUN} -- false '<b>' $'\\n\\n# x'")
    assert first.use(step="finish")["ran"] == "3"
    (archive,) = caches.values()
    assert SECRET.encode() not in archive and "$DEPLOY_TOKEN" in first.said
    table = first.summary.read_text().split("\n\n")[1]
    assert re.findall("<td>(miss|uncached)<", table) == ["miss", "miss", "uncached"]
    assert "&lt;b&gt;" in table and table.endswith("</table>")
    assert not first.world.cache.exists()

    second = Job(machine(), caches)
    second.use()
    second.shell(f"{RUN} -- cp in.txt out")
    assert second.use(step="finish")["hits"] == "1" and second.world.read("out") == "one\n"
    assert re.match(r"### snapcache: 1 hit in 1 run, \d+ ms saved", second.summary.read_text())
    assert len(caches) == 1

    # A damaged archive fails no job, and a stranger's event saves nothing.
    caches.update(dict.fromkeys(caches, archive[:-9]))
    third = Job(machine(GITHUB_EVENT_NAME="pull_request_target"), caches)
    assert third.use() and "::warning" in third.said
    third.shell(f"{RUN} -- cp in.txt out")
    assert third.use(step="finish")["ran"] == "1" and len(caches) == 1


def test_the_oldest_of_imported_records_is_the_first_to_be_evicted(machine):
    here, there = machine(), machine()
    made = [here.run(f"echo {number}").report["record"] for number in range(4)]
    here.snapcache("export", "--all-records", "-o", str(there.root / "all"), check=True)
    there.snapcache("import", "../all", check=True)
    with places_of(there).open_cache() as store:
        assert [record_id(name) for name, _ in store.refs.last_uses(RECORDS)] == made[::-1]


@pytest.mark.parametrize(
    ("event", "branch", "write", "expected"),
    [
        ("push", "main", "auto", "true"),
        ("push", "topic", "auto", "false"),
        ("pull_request_target", "main", "auto", "false"),
        ("push", "topic", "True", "true"),
    ],
)
def test_who_writes_to_a_remote(machine, event, branch, write, expected):
    job = Job(machine(GITHUB_EVENT_NAME=event, GITHUB_REF=f"refs/heads/{branch}"), {})
    job.use(remote="/mnt/cache", write=write)
    assert job.world.env["SNAPCACHE_REMOTE_WRITE"] == expected


def test_inputs_stay_text(machine):
    assert not any("${{" in step.get("run", "") for step in our_action()["runs"]["steps"])
    job, text = Job(machine(), {}), "$(touch ran)'\"`touch ran`\nEOF\nADDED=1"
    assert job.use(remote=text, token=text)
    assert job.world.env["SNAPCACHE_REMOTE"] == job.world.env["SNAPCACHE_REMOTE_TOKEN"] == text
    assert "ADDED" not in job.world.env
    del job.world.env["SNAPCACHE_REMOTE"]
    for name in ("step", "write", "namespaces", "max-size"):
        assert job.use(**{name: text}) is None and f"the input {name} must be" in job.said
    assert not (job.world.work / "ran").exists()


@pytest.mark.parametrize(
    ("runner", "wish", "has_sudo", "restriction"),
    [
        ("github-hosted", "auto", True, "0"),
        ("github-hosted", "false", True, "1"),
        ("self-hosted", "auto", True, "1"),
        ("self-hosted", "true", True, "0"),
        ("self-hosted", "true", False, "1"),
    ],
)
def test_namespaces_are_allowed_only_where_it_may(machine, runner, wish, has_sudo, restriction):
    job = Job(machine("/mnt/cache"), {})
    job.world.env["RUNNER_ENVIRONMENT"] = runner
    if not has_sudo:
        (job.stand_ins / "sudo.denied").touch()
    assert job.use(namespaces=wish)
    assert (job.stand_ins / "sysctl.value").read_text().strip() == restriction
    assert ("::warning" in job.said) == (not has_sudo)


def test_a_missing_python_is_named_and_finish_still_passes(machine):
    job = Job(machine(), {}, is_installed=False)
    assert job.use(python="false") is None and "Python 3.11 or later" in job.said
    assert job.use(step="finish") and job.caches == {}


@pytest.mark.slow
def test_it_installs_from_its_own_checkout(machine, folder):
    job = Job(machine(PATH="/usr/bin:/bin", PIP_COMPILE="0"), {}, is_installed=False)
    assert job.use(python=sys.executable, remote=str(folder)), job.said
    assert job.world.sh("command -v snapcache; command -v python3").split() == [
        str(job.temp / "snapcache/bin/snapcache"),
        "/usr/bin/python3",
    ]
    job.shell("snapcache run -- cp in.txt out")
    assert job.use(step="finish")["ran"] == "1" and any(folder.iterdir())


def test_the_linters_accept_the_action_and_its_recipe(world):
    """actionlint reads only an action's inputs, so its steps are also given to it as a workflow."""
    need("actionlint", "shellcheck", "git")
    subprocess.run(["shellcheck", REPOSITORY / "scripts/action/steps.sh"], check=True)
    action, page = our_action(), (REPOSITORY / "docs/ci.md").read_text()
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    outputs = {name: entry["value"] for name, entry in action["outputs"].items()}
    job = {"runs-on": "ubuntu-24.04", "steps": action["runs"]["steps"], "outputs": outputs}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    recipe = re.findall(r"```yaml(.*?)```", page, re.S)[0]
    world.write(
        {
            "action.yml": (REPOSITORY / "action.yml").read_text(),
            ".github/workflows/steps.yml": json.dumps(steps, indent=1),
            ".github/workflows/recipe.yml": recipe.replace("OWNER/snapcache@main", "./"),
        }
    )
    world.sh("git init -q && actionlint")
