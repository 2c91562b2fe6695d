"""Each way to log in reaches the bucket, and none asks a metadata address unbidden."""

import base64
import hashlib
import json
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.cloud import BUCKET, Cloud, self_signed
from support.servers import Serve
from support.tools import lacking, need

LATER = "2099-01-01T00:00:00Z"
ROLE = "arn:aws:iam::123456789012:role/builds"
ACCOUNT = {"AZURE_STORAGE_ACCOUNT": "team"}
APPLICATION = {"AZURE_CLIENT_ID": "app", "AZURE_TENANT_ID": "adfs", **ACCOUNT}
AZURE_KEY = base64.b64encode(b"the account's key").decode()
TOKEN = {"access_token": "granted", "expires_in": 3600, "token_type": "Bearer"}
KEYS = {"AccessKeyId": "granted", "SecretAccessKey": "s", "Token": "t", "Expiration": LATER}
STS_KEYS = (
    "<Credentials><AccessKeyId>granted</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
    f"<SessionToken>t</SessionToken><Expiration>{LATER}</Expiration></Credentials>"
)
INSTANCE = {
    "/latest/api/token": "session",
    "/latest/meta-data/iam/security-credentials/role": KEYS,
    "/latest/meta-data/iam/security-credentials/": "role",
}
SSO_PROFILE = """[profile dev]
sso_session = work
sso_account_id = 123456789012
sso_role_name = builds
region = eu-north-1
[sso-session work]
sso_start_url = https://sso.invalid/start
sso_region = eu-north-1
"""


@pytest.fixture
def user(machine, cloud):
    """Makes a writer whose home is its workspace, with no credentials but those it is given."""

    def make(scheme, files=None, **env):
        world = machine(f"{scheme}://{BUCKET}/cache", write=True, files=files or {})
        world.env |= cloud.variables(world.work) | {"PATH": f"{world.work}/bin:/usr/bin:/bin"} | env
        for program in (world.work / "bin").glob("*"):
            program.chmod(0o755)
        return world

    return make


def need_extra(module):
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        lacking(f"{module} is not installed")


def proof_of(world, cloud):
    """What the bucket was shown by a run that looks a record up and uploads one."""
    cloud.proofs.clear()
    result = world.run("echo built")
    assert (result.outcome, result.report["warning"]) == ("miss", None)
    assert any("/records/" in key for key in cloud.objects)
    (proof,) = {(proof or "").partition(",")[0].partition(":")[0] for proof in cloud.proofs}
    return proof


def warning_of(world):
    result = world.run(f"echo {time.time_ns()}")
    assert (result.returncode, result.outcome) == (0, "miss")
    return result.report["warning"]


@pytest.mark.parametrize(
    ("scheme", "env", "words"),
    [
        ("s3", {"AWS_SKIP_SIGNATURE": "false", "AWS_ACCESS_KEY_ID": ""}, "no credentials"),
        ("s3", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "needs AWS_ROLE_ARN"),
        ("gs", {}, "no credentials"),
        ("az", {"AZURE_STORAGE_ACCOUNT_NAME": "team"}, "no credentials"),
        ("az", {"AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_CLIENT_SECRET": "s"}, "AZURE_CLIENT_ID"),
    ],
)
def test_lacking_credentials_ask_nobody(user, cloud, scheme, env, words):
    warning = warning_of(user(scheme, **env))
    assert cloud.requests == []
    assert words in warning


def test_serve_asks_nobody_either(user, cloud):
    result = user("gs").snapcache("serve", "--listen", "127.0.0.1:0", "--storage", f"gs://{BUCKET}")
    assert result.returncode == 125 and b"has no credentials" in result.stderr
    assert cloud.requests == []


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_a_machines_own_identity_is_used_when_asked_for(user, cloud, scheme):
    managed = TOKEN | {"expires_on": str(int(time.time()) + 3600)}
    cloud.services = INSTANCE | {"/computeMetadata/": TOKEN, "/metadata": managed}
    asking = {
        "s3": {"AWS_METADATA_ENDPOINT": cloud.url},
        "gs": {"GCE_METADATA_HOST": cloud.host},
        "az": {"AZURE_CREDENTIAL_TYPE": "managed_identity", **ACCOUNT},
    }
    # As CI leaves them where it withholds its secrets.
    empty = dict.fromkeys(
        ["AWS_ACCESS_KEY_ID", "GOOGLE_SERVICE_ACCOUNT", "AZURE_STORAGE_TOKEN"], ""
    )
    assert "granted" in proof_of(user(scheme, **asking[scheme], **empty), cloud)


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "name"), [("s3", "AWS"), ("gs", "GOOGLE"), ("az", "AZURE")])
def test_a_public_bucket(user, cloud, scheme, name):
    assert warning_of(user(scheme, **{f"{name}_SKIP_SIGNATURE": "true"}, **ACCOUNT)) is None
    assert cloud.objects and cloud.asked == []


def test_a_missing_extra_is_named(user):
    hiding = {"hide/sitecustomize.py": "import sys; sys.modules['botocore'] = None"}
    world = user("s3", hiding, AWS_PROFILE="dev", PYTHONPATH="hide")
    assert "the AWS profile dev; install snapcache again as `snapcache[aws]`" in warning_of(world)


def test_a_profile_gives_its_region_and_endpoint_and_logs_in_once(user, cloud):
    need_extra("botocore")
    keys = json.dumps({"Version": 1, "AccessKeyId": "granted", "SecretAccessKey": "s"})
    files = {
        "bin/vault": f"#!/bin/sh\necho asked >>~/../log-ins; echo '{keys}'",
        ".aws/config": "[default]\r\ncredential_process = vault\r\nregion = eu-north-1\r\n"
        f"endpoint_url = {cloud.url}\r\n",
    }
    world = user("s3", files, AWS_ENDPOINT_URL=None)
    proof = proof_of(world, cloud)
    assert "=granted/" in proof and "/eu-north-1/s3/" in proof
    assert (world.root / "log-ins").read_text() == "asked\n"


@pytest.mark.slow
def test_sso_before_and_after_its_log_in(user, cloud):
    need_extra("botocore")
    world = user("s3", {".aws/config": SSO_PROFILE}, AWS_PROFILE="dev")
    assert "run `aws sso login`" in warning_of(world)
    session = {"accessToken": "from-the-browser", "expiresAt": LATER}
    world.write({f".aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json": json.dumps(session)})
    keys = {"accessKeyId": "granted", "secretAccessKey": "s", "sessionToken": "t"}
    cloud.services["/federation/"] = {"roleCredentials": keys | {"expiration": 4 * 10**12}}
    assert "=granted/" in proof_of(world, cloud)
    ((_, shown),) = cloud.asked
    assert "from-the-browser" in shown


@pytest.mark.slow
def test_a_role_from_an_instance_needs_the_metadata_address_to_be_named(user, cloud):
    need_extra("botocore")
    config = f"[profile dev]\nrole_arn = {ROLE}\ncredential_source = Ec2InstanceMetadata\n"
    world = user("s3", {".aws/config": config}, AWS_PROFILE="dev")
    assert "AWS_METADATA_ENDPOINT" in warning_of(world)
    assert cloud.requests == []
    assumed = f"<R><AssumeRoleResult>{STS_KEYS.replace('granted', 'role')}</AssumeRoleResult></R>"
    cloud.services = INSTANCE | {"/": assumed}
    world.env["AWS_METADATA_ENDPOINT"] = cloud.url
    assert "=role/" in proof_of(world, cloud)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[default]\nregion = eu-north-1", "Unable to locate credentials"),
        (f"[default]\nrole_arn = {ROLE}\nsource_profile = default\nmfa_serial = 1", "MFA code"),
        ("no section", "Unable to parse config file"),
    ],
    ids=["empty", "mfa", "malformed"],
)
def test_a_profile_that_gives_nothing_asks_nobody(user, cloud, config, words):
    need_extra("botocore")
    assert words in warning_of(user("s3", {".aws/config": config}))
    assert cloud.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("token", [{"TOKEN": "shown"}, {"TOKEN_FILE": "token"}], ids=str)
def test_a_containers_credentials(user, cloud, token):
    need_extra("botocore")
    cloud.services["/container"] = KEYS
    env = {f"AWS_CONTAINER_AUTHORIZATION_{name}": value for name, value in token.items()}
    env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{cloud.url}/container"
    assert "=granted/" in proof_of(user("s3", {"token": "shown"}, **env), cloud)
    assert all(path == "/container" and "shown" in shown for path, shown in cloud.asked)


@pytest.mark.slow
def test_a_web_identity(user, cloud, cleanup, tmp_path):
    certificate = self_signed(tmp_path, "sts", "basicConstraints=CA:FALSE")
    sts, result = cleanup(Cloud(certificate)), "AssumeRoleWithWebIdentityResult"
    sts.services["/"] = f"<R><{result}>{STS_KEYS}</{result}></R>"
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": ROLE}
    env |= {"AWS_ENDPOINT_URL_STS": sts.url, "AWS_CA_BUNDLE": str(certificate)}
    assert "=granted/" in proof_of(user("s3", {"token": "from-ci"}, **env), cloud)
    assert "from-ci" in sts.asked[0][0] and cloud.asked == []


@pytest.mark.slow
def test_serve_over_a_bucket_logs_in_by_a_profile(user, machine, cloud, cleanup):
    need_extra("botocore")
    keys = "[dev]\naws_access_key_id = granted\naws_secret_access_key = s\n"
    env = user("s3", {".aws/credentials": keys}, AWS_PROFILE="dev").env
    env = {name: value or "" for name, value in env.items()}
    server = cleanup(Serve("--storage", f"s3://{BUCKET}", env=env))
    assert "=granted/" in proof_of(machine(server.url, write=True), cloud)


def federation(cloud, **more):
    fields = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{cloud.url}/exchange",
        "credential_source": {"file": "token"},
    }
    return json.dumps(fields | more)


@pytest.mark.slow
def test_googles_keyless_file(user, cloud):
    need_extra("google.auth")
    text = "\ufeff" + federation(cloud)
    env = {"GOOGLE_APPLICATION_CREDENTIALS": "keyless.json", "SERVICE_ACCOUNT": "ci@team.invalid"}
    world = user("gs", {"keyless.json": text, "token": "from-ci"}, **env)
    assert "invalid_client" in warning_of(world)
    cloud.asked.clear()
    cloud.services["/exchange"] = TOKEN
    assert proof_of(world, cloud) == "Bearer granted"
    ((_, exchanged),) = cloud.asked
    assert "subject_token=from-ci" in exchanged and "cloud-platform" in exchanged


@pytest.mark.slow
def test_gclouds_own_file_is_found_and_may_impersonate(user, cloud, cleanup, tmp_path):
    need_extra("google.auth")
    certificate = self_signed(tmp_path, "iam")
    iam = cleanup(Cloud(certificate))
    iam.services["/v1/"] = {"accessToken": "as-ci", "expireTime": LATER}
    account = f"{iam.url}/v1/projects/-/serviceAccounts/ci@team.invalid:generateAccessToken"
    text = federation(cloud, service_account_impersonation_url=account)
    cloud.services["/exchange"] = TOKEN
    files = {".config/gcloud/application_default_credentials.json": text, "token": "t"}
    world = user("gs", files, REQUESTS_CA_BUNDLE=str(certificate))
    assert proof_of(world, cloud) == "Bearer as-ci"
    assert "Bearer granted" in iam.asked[0][1]


@pytest.fixture
def rsa(tmp_path):
    """A private key and its certificate, in PEM."""
    need("openssl")
    words = ("req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=app", "-keyout", "key")
    certificate = subprocess.run(["openssl", *words], cwd=tmp_path, check=True, capture_output=True)
    return Path(tmp_path, "key").read_text(), certificate.stdout.decode()


@pytest.mark.slow
def test_a_service_accounts_key(user, cloud, rsa):
    fields = {"type": "service_account", "client_email": "ci@team.invalid", "private_key_id": "1"}
    files = {"key.json": json.dumps(fields | {"private_key": rsa[0]})}
    world = user("gs", files, GOOGLE_APPLICATION_CREDENTIALS="key.json")
    assert warning_of(world) is None
    assert b"ci@team.invalid" in base64.urlsafe_b64decode(cloud.proofs[0].split(".")[1] + "==")
    assert cloud.asked == []


@pytest.mark.parametrize(
    ("fields", "proof"),
    [
        (f"AccountName=team;AccountKey={AZURE_KEY}", "SharedKey team"),
        pytest.param("SharedAccessSignature=sv=1&sig=shown", "shown", marks=pytest.mark.slow),
    ],
    ids=["key", "signature"],
)
def test_an_azure_connection_string(user, cloud, fields, proof):
    text = f"BlobEndpoint={cloud.url};{fields};"
    world = user("az", AZURE_STORAGE_CONNECTION_STRING=text, AZURE_STORAGE_ENDPOINT=None)
    assert proof_of(world, cloud) == proof


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [{"AZURE_CLIENT_SECRET": "shown"}, {"AZURE_FEDERATED_TOKEN_FILE": "token"}], ids=str
)
def test_an_azure_application(user, cloud, env):
    world = user("az", {"token": "shown"}, AZURE_AUTHORITY_HOST=cloud.url, **APPLICATION, **env)
    assert "refused the credentials (invalid_client at the log-in)" in warning_of(world)
    cloud.services["/adfs/oauth2/"] = TOKEN
    assert proof_of(world, cloud) == "Bearer granted"
    assert all("=shown" in shown for _, shown in cloud.asked)


@pytest.mark.slow
def test_an_azure_applications_certificate(user, cloud, cleanup, tmp_path, rsa):
    need_extra("azure.identity")
    certificate = self_signed(tmp_path, "entra")
    entra = cleanup(Cloud(certificate))
    places = {f"{name}_endpoint": f"{entra.url}/{name}" for name in ("authorization", "token")}
    entra.services = {"/adfs/": places | {"issuer": f"{entra.url}/adfs"}, "/token": TOKEN}
    env = {"AZURE_AUTHORITY_HOST": entra.url, "REQUESTS_CA_BUNDLE": str(certificate), **APPLICATION}
    world = user("az", {"app.pem": "".join(rsa)}, AZURE_CLIENT_CERTIFICATE_PATH="app.pem", **env)
    assert proof_of(world, cloud) == "Bearer granted"
    assert "client_assertion=" in entra.asked[-1][1] and cloud.asked == []


@pytest.mark.slow
def test_az_before_and_after_its_log_in_which_may_outlast_the_timeout(user, cloud):
    need_extra("azure.identity")
    refusing = "#!/bin/sh\necho \"Please run 'az login' to setup account.\" >&2; exit 1"
    world = user("az", {"bin/az": refusing}, SNAPCACHE_REMOTE_TIMEOUT="2s", **ACCOUNT)
    assert "run `az login`" in warning_of(world)
    token = json.dumps({"accessToken": "granted", "expires_on": int(time.time()) + 3600})
    world.write({"bin/az": f"#!/bin/sh\nsleep 2; echo '{token}'"})
    assert proof_of(world, cloud) == "Bearer granted"
    assert cloud.asked == []
