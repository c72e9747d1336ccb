import http.server
import json
import threading
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

import pytest

import casejax
from casejax.support.files import checksum, files_under
from tests.toy import finish, start

TEXT, TOKEN = "libaa is a framework written in ___", "hf_dummy"
API, FILES = "/api/models/me/model", "/me/model/resolve/v1/"


@pytest.fixture
def hub(gated_run):
    """A mock of the hub. Its one repository is private, and holds a run and a README at the revision v1."""
    files = {file.relative_to(gated_run).as_posix(): file for file in files_under(gated_run)}
    files["README.md"] = gated_run / "run.json"
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]}
    entries = [{"type": "directory", "path": name, "oid": name} for name in sorted(folders)]
    entries += [
        {"type": "file", "path": name, "size": file.stat().st_size, "oid": checksum(file)}
        for name, file in files.items()
    ]
    downloaded = []

    def answer(path, query):
        if path in (API, f"{API}/revision/v1"):
            return json.dumps({"id": "me/model"}).encode()
        if path.startswith(f"{API}/tree/v1"):
            folder = PurePosixPath(path.removeprefix(f"{API}/tree/v1").strip("/"))
            is_recursive = "recursive=true" in query.lower()
            listed = [
                entry
                for entry in entries
                if folder in PurePosixPath(entry["path"]).parents[: None if is_recursive else 1]
            ]
            return json.dumps(listed).encode() if listed else None
        if (name := path.removeprefix(FILES)) in files:
            downloaded.append(name)
            return files[name].read_bytes()
        return None

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
            body = answer(unquote(url.path), url.query) if is_allowed else None
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "EntryNotFound" if is_allowed else "RepoNotFound")
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", downloaded
        server.shutdown()


def test_a_run_on_the_hub_answers_as_it_does_on_a_disk(hub, gated, tmp_path):
    endpoint, downloaded = hub
    # The client reads its endpoint when it is imported, so it needs a process of its own.
    environment = {"HF_ENDPOINT": endpoint, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    words = "predict", "hf://me/model@v1", TEXT, "--tags", "libaa", "--json"
    out, log = finish(start(*words, **environment, HF_HUB_DISABLE_TELEMETRY="1"))
    assert json.loads(out) == json.loads(gated.fill(TEXT, "libaa").to_json())
    assert sorted(downloaded) == sorted([*gated.run.description().files, "run.json", "metrics.jsonl"])
    assert TOKEN not in log


def test_the_hub_is_not_written_to(gated, toy, monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfFileSystem", None)
    for write in gated.save, lambda url: casejax.train({"data": toy}, url):
        with pytest.raises(casejax.InputError, match="for reading only"):
            write("hf://me/model")
