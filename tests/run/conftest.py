"""Emulators of Cloud Storage and S3, on loopback."""

import logging
import os
import uuid

import fsspec
import pytest

from tests.run.hosts import free_port

S3_SECRET = "dummy-secret-key"


@pytest.fixture(scope="session")
def emulators():
    from gcp_storage_emulator.server import _read_raw_data, create_server
    from moto.server import ThreadedMotoServer

    def read_request(handler):
        """gcsfs ends an upload with a bare LF, so the emulator would take a file's last CR for part of that ending."""
        body, ending = _read_raw_data(handler), f"\n--{handler.headers.get_boundary()}--".encode()
        return body and body.replace(ending, b"\r" + ending)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3, gs_port = ThreadedMotoServer("127.0.0.1", 0, verbose=False), free_port()
    s3.start()
    # Every client has an endpoint and credentials, so none looks for a metadata server. Nor does gcsfs's telemetry.
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{gs_port}",
        "FSSPEC_GS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "true",
    }
    with pytest.MonkeyPatch.context() as patch, create_server("127.0.0.1", gs_port, True, default_bucket="bucket"):
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        for scheme in "gs", "gcs", "s3", "s3a":  # fsspec read the environment when it was imported
            patch.setitem(fsspec.config.conf, scheme, {"token": "anon"} if scheme.startswith("g") else {})
        patch.setattr("gcp_storage_emulator.server._read_raw_data", read_request)
        fsspec.filesystem("s3").mkdir("bucket")
        yield
    s3.stop()


class Folder:
    """A new folder in a bucket, which a test reads and writes without casejax."""

    def __init__(self, scheme):
        self.key = f"bucket/{uuid.uuid4().hex}"
        self.url, self.client = f"{scheme}://{self.key}", fsspec.filesystem(scheme)

    def write(self, name, content):
        self.client.pipe_file(f"{self.key}/{name}", content.encode() if isinstance(content, str) else content)
        return f"{self.url}/{name}"

    def copy_in(self, name, folder):
        for file in filter(os.path.isfile, folder.rglob("*")):
            self.write(f"{name}/{file.relative_to(folder).as_posix()}", file.read_bytes())
        return f"{self.url}/{name}"

    def read(self, name):
        self.client.invalidate_cache()
        return self.client.cat_file(f"{self.key}/{name}")

    def delete(self, name):
        self.client.rm_file(f"{self.key}/{name}")

    def names(self):
        self.client.invalidate_cache()
        return [name.removeprefix(f"{self.key}/") for name in self.client.find(self.key)]

    def contents(self):
        return {name: self.read(name) for name in self.names()}


@pytest.fixture
def gs(emulators):
    return Folder("gs")


@pytest.fixture
def s3(emulators):
    return Folder("s3")


@pytest.fixture(params=["gs", "s3"])
def bucket(emulators, request):
    return Folder(request.param)
