"""The shell lines of docs/ci.md, run by one job that writes and one that reads."""

import json
import re

import pytest

from support.hosts import denying
from support.installs import install_project
from support.world import REPOSITORY

SCRIPTS = {"build": "mkdir -p dist && node src/main.js > dist/out", "test": "node src/main.js"}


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
        "CACHE_READ_ID": "reader",
        "CACHE_READ_SECRET": "reader-secret",
        "CI_COMMIT_REF_PROTECTED": "false",
    }
    protected = {"CACHE_WRITE_ID": "writer", "CACHE_WRITE_SECRET": "writer-secret"}
    return [common | protected | {"CI_COMMIT_REF_PROTECTED": "true"}, common]


@pytest.mark.parametrize(("number", "jobs"), [(0, github), (1, gitlab)])
def test_the_second_job_hits_every_step(machine, request, number, jobs):
    recipe = re.findall(r"```yaml(.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.S)[number]
    script = "\n".join(re.findall(r"- (?:run: )?((?:snapcache|export) .*)", recipe))
    for outcome, variables in zip(("miss", "hit"), jobs(request), strict=True):
        job = machine(files={}, CI="true", JOB_ID=outcome, SNAPCACHE_CLEAN_ENV="", **variables)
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
