"""The shell lines of docs/ci.md, run by one job that writes and one that reads."""

import json
import re

import pytest

from support.hosts import denying
from support.installs import install_project
from support.world import REPOSITORY

PAGE = (REPOSITORY / "docs/ci.md").read_text()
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


def github(request):
    url = request.getfixturevalue("serve")(SNAPCACHE_READ_TOKEN="r", SNAPCACHE_WRITE_TOKEN="w").url
    return [
        {"SNAPCACHE_REMOTE": url, "SNAPCACHE_REMOTE_WRITE": write, "SNAPCACHE_REMOTE_TOKEN": token}
        for write, token in (("true", "w"), ("false", "r"))
    ]


def gitlab(request):
    seaweed = request.getfixturevalue("seaweed")
    common = seaweed.keys("reader") | {
        "SNAPCACHE_REMOTE": seaweed.new_url(),
        "SNAPCACHE_PASS_ENV": re.findall(r"PASS_ENV: (.*)", PAGE)[0],
        "CACHE_READ_ID": "reader",
        "CACHE_READ_SECRET": "reader-secret",
        "CI_COMMIT_REF_PROTECTED": "false",
    }
    protected = {"CACHE_WRITE_ID": "writer", "CACHE_WRITE_SECRET": "writer-secret"}
    return [common | protected | {"CI_COMMIT_REF_PROTECTED": "true"}, common]


@pytest.mark.parametrize(("number", "jobs"), [(0, github), (1, gitlab)])
def test_the_second_job_hits_every_step(machine, request, number, jobs):
    recipe = re.findall(r"```yaml(.*?)```", PAGE, re.S)[number]
    script = "\n".join(re.findall(r"- (?:run: )?((?:snapcache|export) .*)", recipe))
    assert "--clean-env" not in script
    for turn, variables in enumerate(jobs(request)):
        outcome = ("miss", "hit")[turn]
        job = machine(files={}, CI="true", SNAPCACHE_CLEAN_ENV="", **variables)
        job.env |= job_variables(turn, jobs is github)
        project = install_project(job, "npm")
        job.write(
            {
                "package.json": json.dumps(
                    json.loads(job.read("package.json")) | {"scripts": SCRIPTS}
                )
            }
        )
        del job.env["npm_config_cache"]  # as on a runner
        job.write({".npmrc": "update-notifier=false\n"})
        done = job.call(*denying("namespaces"), "sh", "-ec", script, check=True)
        said = done.stderr.decode()
        assert re.findall(r"snapcache: (hit|miss|uncached),", said) == [outcome] * 3, said
        assert job.read("dist/out") == project.prints
