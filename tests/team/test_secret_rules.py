"""What counts as a secret, decided from texts alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapcache.engine.secrets.credential_files import credentials_in, is_credential_file
from snapcache.engine.secrets.marks import mark_of
from snapcache.engine.secrets.values import secrets_of, secrets_within

S = "Zq81xLm04Tt7vB2nKd93"
KEY_LINES = ["b3BlbnNzaC1rZXktdjE" + "A" * 45, S * 3 + "abcd", "c2hvcnQ="]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@pytest.mark.parametrize(
    ("name", "value", "sought"),
    [
        ("GITHUB_TOKEN", "abcdefgh\n", ["abcdefgh"]),
        ("npm_config__authToken", "abcdefgh", ["abcdefgh"]),
        ("STRIPE_API_KEY", "abcdefgh", ["abcdefgh"]),
        ("MYSQL_PWD", "abcdefgh", ["abcdefgh"]),
        ("AWS_SECRET_ACCESS_KEY", "/bcdefgh/ijk", ["/bcdefgh/ijk"]),
        ("DB_PASSWORD", "correct-horse-battery-staple", ["correct-horse-battery-staple"]),
        ("DB_PASSWORD", "postgres1", ["postgres1"]),
        ("DB_PASSWORD", "${ab3Xy9z}", ["${ab3Xy9z}"]),
        ("DEPLOY_KEY", "x\n" + S * 2, ["x\n" + S * 2, S * 2]),
        ("DEPLOY_KEY", KEY, [KEY, KEY_LINES[1]]),
        ("SLACK_WEBHOOK_URL", f"https://hooks.test/{S}", [f"https://hooks.test/{S}"]),
        ("OPENAI", f"sk-{S}", [f"sk-{S}"]),
        ("DATABASE_URL", "postgres://app:abc%40defgh@db/app", ["abc%40defgh", "abc@defgh"]),
        ("REDIS", f"redis://:{S}@cache:6379", [S]),
        ("MIRRORS", f"https://a.test/x,https://me:p@{S}@b.test/", [f"p@{S}"]),
        ("ORIGIN", f"https://{S}@git.test/a.git", [S]),
        ("ORIGIN", f"https://{S}:x-oauth-basic@git.test/a.git", [S]),
        ("ORIGIN", f"git+https://x-access-token:{S}@git.test/a.git", [S]),
        ("DB", f"Server=db;User Id=app;Password={S};Encrypt=true", [S]),
        ("DB", f"Server=db; Pwd = '{S}; x'", [f"{S}; x"]),
        ("DB", f"host=db password={S} user=app", [S]),
        ("DB", f"jdbc:mysql://db/app?user=app&password={S}&ssl=1", [S]),
        ("DB", f"app:{S}@tcp(db:3306)/app", [S]),
        ("STORAGE", f"AccountName=builds;AccountKey={S}==;EndpointSuffix=test", [f"{S}=="]),
        ("MAVEN_OPTS", f"-Xmx1g -Dhttp.proxyPassword={S}", [S]),
        ("GIT_CONFIG_VALUE_0", f"AUTHORIZATION: basic {S}", [S]),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app", []),
        ("DATABASE_DSN", "postgres://app:password@localhost/app", []),
        ("DATABASE_URL", "postgres://shop_ci_1:shop_ci_1@localhost/app", []),
        ("POSTGRES_PASSWORD", "Development", []),
        ("MINIO_ROOT_PASSWORD", "minioadmin", []),
        ("JWT_SECRET", "test-secret-key", []),
        ("JWT_SECRET", "justanexamplesecret", []),
        ("API_KEY", "sk-xxxxxxxxxxxxxxxxxxxxxxxx", []),
        ("ORIGIN", "https://elizabeth.anderson@git.test/a.git", []),
        ("ORIGIN", "ssh://git@git.test:2222/a.git", []),
        ("REGISTRY", "https://registry.test:8443/@scope/a1b2c3d4", []),
        ("TOKEN_URL", "https://login.test/oauth2/token", []),
        ("TOKEN_TTL", "86400000", []),
        ("TOKENIZERS_PARALLELISM", "false", []),
        ("SSH_AUTH_SOCK", "/dev/null", []),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", []),
        ("GIT_AUTHOR_NAME", "abcdefgh", []),
        ("NEXT_PUBLIC_API_KEY", "abcdefgh", []),
        ("PWD", "/not/a/secret", []),
        ("SNAPCACHE_ALLOW_SECRETS", "DATABASE_URL", []),
        ("SNAPCACHE_PASS_ENV", "NPM_TOKEN", []),
        ("TOKENIZER", "bert-base-uncased", []),
        ("TOKENIZER_API_KEY", S, [S]),
        ("CACHE_KEY", "linux-node-20", []),
        ("SONAR_PROJECT_KEY", "shop_web-app", []),
        ("CACHE_KEY", S, [S]),
        ("POSTGRES_HOST_AUTH_METHOD", "scram-sha-256", []),
        ("AUTH_SERVER", "https://login.test:8443/", []),
        ("NEXT_PUBLIC_SENTRY_DSN", f"https://{S}@errors.test/1", []),
        ("DATABASE_PUBLIC_DSN", f"postgres://app:{S}@db/app", [S]),
        ("ORIGIN", "https://acmeholdings2024@git.test/acmeholdings2024/a", []),
        ("ORIGIN", f"ssh://{S}@git.test/a", []),
    ],
)
def test_what_is_secret_in_a_variable(name, value, sought):
    assert [text.decode() for text in secrets_of(name.encode(), value.encode())] == sought


@pytest.mark.parametrize(
    "line",
    [
        'git clone "https://me:$GITHUB_TOKEN@git.test/a"',
        "deploy --token=${DEPLOY_TOKEN} --password=$(cat password.txt)",
        "NPM_TOKEN= ./configure-1.2.3",
        "cc -DLAST_TOKEN=0x000000ff -c lexer.c",
        "python -c 'token=lexer.next()'",
    ],
)
def test_a_command_that_only_refers_to_a_secret_holds_none(line):
    assert secrets_within(line.encode()) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", f'PORT=3000\nexport API_KEY="{S}" # ours\n'),
        ("app/.env.local", f"API_KEY={S}\nDEBUG=1\n"),
        ("prod.env", f"# API_KEY={S}\n"),
        (".env", f"DATABASE_URL=postgres://app:{S}@db/app\n"),
        (".npmrc", f"registry=https://npm.test/\n//npm.test/:_authToken={S}\n"),
        ("node_modules/.npmrc", f"_auth = {S}\n"),
        (".yarnrc", f'"//npm.test/:_authToken" "{S}"\n'),
        (".yarnrc.yml", f"npmScopes:\n  ours:\n    npmAuthToken: {S}\n"),
        (".git/config", f'[remote "origin"]\n\turl = https://{S}@git.test/a.git\n'),
        ("sub/.git/config", f'[url "https://oauth2:{S}@git.test/"]\n\tinsteadOf = git@git.test:\n'),
        (".git/modules/lib/config", f"[http]\n\textraheader = AUTHORIZATION: basic {S}\n"),
        (".git-credentials", f"https://me:{S}@git.test\n"),
        ("ci/auth.json", f'{{"http-basic":{{"repo.test":{{"password":"{S}"}}}}}}'),
        (".netrc", f"machine git.test\n  login me password {S}\n"),
        (".pgpass", f"db:5432:*:app:{S}\n"),
        (".pypirc", f"[pypi]\nusername = __token__\npassword = {S}\n"),
        (".aws/credentials", f"[default]\naws_secret_access_key={S}\n"),
        (".docker/config.json", f'{{"auths":{{"registry.test":{{"auth":"{S}"}}}}}}'),
        (".kube/config", f"users:\n- user:\n    client-key-data: {S}\n"),
        (".m2/settings.xml", f"<server><password>{S}</password></server>"),
        ("config/master.key", f"{S}\n"),
        (".ssh/id_ed25519", KEY),
        ("service-account.json", '{"private_key": "' + KEY.replace("\n", "\\n") + '"}'),
    ],
)
def test_a_credential_is_found_however_its_file_was_saved(path, text):
    assert is_credential_file(path.encode())
    for data in (
        text.encode(),
        *(text.replace("\n", "\r\n").encode(e) for e in ("utf-8-sig", "utf-16")),
    ):
        found = credentials_in(path.encode(), data)
        assert {each for _, each in found} & {S.encode(), KEY_LINES[1].encode()}
        assert all(S.encode() in each and S.encode() not in name for name, each in found)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            ".env",
            "PORT=3000\nDB_PASSWORD=postgres\nAPI_KEY=your-api-key-here\nTOKEN=<your token>\n",
        ),
        (".env", "# The secret key: ask whoever runs the 2 servers\nSECRET_KEY=\n"),
        (".env.example", f"API_KEY={S}\n"),
        (".npmrc", "//npm.test/:_authToken=${NPM_TOKEN}\nalways-auth=true\n"),
        (
            ".git/config",
            "[user]\n\tsigningkey = 3AA5C34371567BD2\n[credential]\n\thelper = cache\n",
        ),
        (".git/config", '[branch "fix/token-2"]\n\tmerge = refs/heads/fix/token-2\n'),
        ("gradle.properties", "signing.secretKeyRingFile=keys/a.gpg\nKEY_ALIAS=my-key-alias\n"),
        ("dist/locales/auth.json", '{"forgotPassword": "Forgot your password?"}'),
        ("dist/pt-BR/auth.json", '{"forgotPassword": "Esqueceu a senha?"}'),
        ("ca.pem", KEY.replace("PRIVATE KEY", "CERTIFICATE")),
        ("ours.key", KEY.replace("PRIVATE", "ENCRYPTED PRIVATE")),
        ("tests/certs/server.key", KEY),
        ("node_modules/agent/server.pem", KEY),
        (".venv/lib/python3.12/site-packages/tool/.env", f"API_KEY={S}\n"),
    ],
)
def test_a_file_without_a_credential_passes(path, text):
    assert not (is_credential_file(path.encode()) and credentials_in(path.encode(), text.encode()))


@seeded
@given(st.lists(st.sampled_from([*"=:@'\"\n {$%", "://", "token", "\0", "\xff", "@tcp(", S])))
def test_no_text_is_an_error(parts):
    text = "".join(parts).encode("latin-1")
    secrets_of(b"TOKEN", text)
    for path in (b".env", b".netrc", b".pgpass", b"a.pem", b".m2/settings.xml"):
        assert all(len(found) >= 8 for _, found in credentials_in(path, text))


@seeded
@given(st.binary(min_size=8, max_size=40), st.binary(), st.binary())
def test_a_mark_finds_what_its_value_would(value, before, after):
    mark = mark_of(b"TOKEN", value)
    for data in (before + value + after, before + value[:-1] + after):
        assert mark.place_in(data) == data.find(value)
