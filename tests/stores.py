"""A real S3-compatible store and a real PostgreSQL on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import eventually, free_port, listening

KEY, SECRET = "densor-tests", "not-a-real-secret"
PASSWORD = "hunter2-hunter2"


def minio(folder, port=None):
    """It keeps its objects in `folder`, and neither looks for updates nor serves its console."""
    port = port or free_port()
    settings = {
        "ROOT_USER": KEY,
        "ROOT_PASSWORD": SECRET,
        "UPDATE": "off",
        "BROWSER": "off",
        "CALLHOME_ENABLE": "off",
    }
    command = [
        "minio",
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        folder / "certs",
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | {f"MINIO_{k}": v for k, v in settings.items()}
    return listening([*command, folder / "objects"], port, env)


def aws_variables(port):
    """Everything a client needs, so that it reads none of the user's settings and asks no other host."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def new_bucket(server):
    """Its address. The variables must be set."""
    import boto3

    eventually(lambda: server.http.get("/minio/health/cluster").is_success)
    name = f"test-{secrets.token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


def postgres_programs():
    """Debian keeps them off the path."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(path).resolve().parent for path in found if path), None)


@contextmanager
def postgres():
    """The URL of an empty database, which asks for its password."""
    programs, port, is_root = postgres_programs(), free_port(), os.geteuid() == 0
    as_user = ["setpriv", "--reuid=nobody"] * is_root  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if is_root:
            shutil.chown(folder, "nobody")
        options = [
            "-U",
            "densor",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(
            [*as_user, programs / "initdb", *options, "data"], cwd=folder, check=True, capture_output=True
        )
        options = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with listening([*as_user, programs / "postgres", *options], port, cwd=folder) as server:
            eventually(lambda: "ready to accept" in server.log_path.read_text())
            yield f"postgresql://densor:{PASSWORD}@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    pytest.importorskip("boto3")
    if not shutil.which("minio"):
        pytest.skip("needs minio")
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(store, monkeypatch):
    """The address of an empty bucket."""
    for name, value in aws_variables(store.port).items():
        monkeypatch.setenv(name, value)
    return new_bucket(store)


@pytest.fixture(scope="session")
def postgres_url():
    pytest.importorskip("sqlalchemy")
    pytest.importorskip("psycopg")
    if not postgres_programs():
        pytest.skip("needs PostgreSQL")
    with postgres() as url:
        yield url
