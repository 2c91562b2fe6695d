"""The recipes of docs/ci.md, run by one job that writes and one that reads."""

import json
import re

import pytest

from support.hosts import denying
from support.installs import install_project
from support.workflows import Job, from_yaml
from support.world import REPOSITORY

PAGE = (REPOSITORY / "docs/ci.md").read_text()
GITHUB, GITLAB = re.findall(r"```yaml(.*?)```", PAGE, re.S)
SCRIPTS = {"build": "mkdir -p dist && node src/main.js > dist/out", "test": "node src/main.js"}


def job_variables(number, is_github):
    """The first job is a push to main, and the second a pull request."""
    commit, run = str(number) * 40, str(9000000 + number)
    if is_github:
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": ("push", "pull_request")[number],
            "GITHUB_REF": ("refs/heads/main", "refs/pull/7/merge")[number],
            "GITHUB_REF_NAME": ("main", "7/merge")[number],
            "GITHUB_HEAD_REF": ("", "topic")[number],
            "GITHUB_SHA": commit,
            "GITHUB_RUN_ID": run,
            "GITHUB_OUTPUT": f"/runner/_temp/set_output_{run}",
            "RUNNER_NAME": f"GitHub Actions {run}",
            "RUNNER_TRACKING_ID": f"github_{run}",
            "INVOCATION_ID": commit[:32],
            "JOURNAL_STREAM": f"8:{run}",
        }
    return {
        "GITLAB_CI": "true",
        "CI_COMMIT_SHA": commit,
        "CI_COMMIT_REF_NAME": ("main", "topic")[number],
        "CI_JOB_ID": run,
        "CI_JOB_TOKEN": f"token-{run}",
        "CI_PIPELINE_SOURCE": ("push", "merge_request_event")[number],
        "GITLAB_USER_LOGIN": f"user{number}",
        "HOSTNAME": f"runner-{run}-concurrent-0",
        **({"CI_MERGE_REQUEST_ID": "7"} if number else {}),
    }


def checkout(machine, **variables):
    """Returns the world, and what its build is to print."""
    world = machine(files={}, CI="true", SNAPCACHE_CLEAN_ENV="", **variables)
    project = install_project(world, "npm")
    package = json.loads(world.read("package.json")) | {"scripts": SCRIPTS}
    world.write({"package.json": json.dumps(package), ".npmrc": "update-notifier=false\n"})
    del world.env["npm_config_cache"]  # as on a runner
    return world, project.prints


def outcomes(said):
    return re.findall(r"snapcache: (hit|miss|uncached),", said)


def play_on_github(machine, runner, turn, caches, context):
    """`runner` is a path that every job has for its temporary folder."""
    world, prints = checkout(machine, **job_variables(turn, is_github=True))
    job = Job(world, caches, context, wrapper=denying("namespaces"))
    runner.unlink(missing_ok=True)
    runner.symlink_to(job.temp)
    world.env["RUNNER_TEMP"] = str(runner)
    assert job.play(from_yaml(GITHUB)["jobs"]["build"]["steps"], job.context), job.said
    assert world.read("dist/out") == prints and not re.search(
        "::warning|team cache|not exported", job.said
    )
    return job


def test_on_github_a_pull_request_hits_what_main_built(machine, serve, tmp_path):
    url = serve(SNAPCACHE_READ_TOKEN="r", SNAPCACHE_WRITE_TOKEN="w").url
    reader = {"vars.CACHE_URL": url, "secrets.CACHE_READ_TOKEN": "r"}
    for turn, context in enumerate([reader | {"secrets.CACHE_WRITE_TOKEN": "w"}, reader]):
        job = play_on_github(machine, tmp_path / "runner", turn, {}, context)
        assert outcomes(job.said) == [("miss", "hit")[turn]] * 3, job.said
        assert f"{3 * turn} hits in 3 runs" in job.summary.read_text() and job.caches == {}


@pytest.mark.slow
def test_on_github_a_job_without_vars_or_secrets_hits_too(machine, tmp_path):
    caches = {}
    for turn, outcome in enumerate(["miss", "hit"]):
        job = play_on_github(machine, tmp_path / "runner", turn, caches, {})
        assert outcomes(job.said) == [outcome] * 3, job.said


def test_on_gitlab_a_merge_request_hits_what_main_built(machine, seaweed):
    common = seaweed.keys("reader") | {
        "SNAPCACHE_REMOTE": seaweed.new_url(),
        "SNAPCACHE_PASS_ENV": re.findall(r"PASS_ENV: (.*)", GITLAB)[0],
        "CACHE_READ_ID": "reader",
        "CACHE_READ_SECRET": "reader-secret",
        "CI_COMMIT_REF_PROTECTED": "false",
    }
    protected = {"CACHE_WRITE_ID": "writer", "CACHE_WRITE_SECRET": "writer-secret"}
    script = "\n".join(re.findall(r"- ((?:snapcache|export) .*)", GITLAB))
    assert "--clean-env" not in script
    for turn, own in enumerate([protected | {"CI_COMMIT_REF_PROTECTED": "true"}, {}]):
        world, prints = checkout(machine, **common | own | job_variables(turn, is_github=False))
        said = world.call(*denying("namespaces"), "sh", "-ec", script, check=True).stderr.decode()
        assert outcomes(said) == [("miss", "hit")[turn]] * 3, said
        assert world.read("dist/out") == prints
