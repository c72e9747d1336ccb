import http.server
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from casejax.errors import InputError
from casejax.sources.download import download_site
from casejax.sources.site_names import archive_names
from tests.sources.writers import pack

TEA = "dumps/tea.stackexchange.com.7z"


def site(title):
    return {"Posts.xml": f'<posts><row Id="1" PostTypeId="1" Title="{title}" Tags="|a|" /></posts>'}


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves ranges. Each of the server's `cuts` ends one reply after that many bytes."""

    def do_GET(self):
        path = self.server.folder / self.path.lstrip("/")
        if not path.exists():
            return self.send_error(404)
        data = path.read_bytes()
        version, start = f'"{zlib.crc32(data)}"', 0
        if self.server.has_ranges and self.headers["Range"] and self.headers["If-Range"] == version:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("ETag", version)
        self.send_header("Content-Length", len(data) - start)
        self.end_headers()
        self.wfile.write(data[start:][: self.server.cuts.pop(0) if self.server.cuts else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.starts, server.cuts, server.has_ranges = tmp_path / "www", [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}/dumps"
        pack(server.folder / TEA, site("Green"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def titles(server, read):
    return lambda site="tea", **keys: [post.text for post in read(site=site, site_url=server.url, **keys)[1]]


def test_a_named_site_is_downloaded_once(server, titles):
    with ThreadPoolExecutor(3) as pool:
        assert len({paths[0] for paths in pool.map(download_site, ["tea"] * 3, [server.url] * 3)}) == 1
    assert (titles("tea.stackexchange.com"), server.starts) == (["Green"], [0])


def test_an_interrupted_download_carries_on(server, titles):
    server.cuts = [40, 30, 0]
    with pytest.raises(InputError, match="cut short after 70"):
        titles()
    assert (titles(), server.starts) == (["Green"], [0, 40, 70, 70])


@pytest.mark.parametrize(("title", "has_ranges"), [("Black", True), ("Green", False)])
def test_it_starts_again_if_the_file_changed_or_the_server_has_no_ranges(server, titles, title, has_ranges):
    server.cuts = [40, 0]
    with pytest.raises(InputError, match="cut short"):
        titles()
    pack(server.folder / TEA, site(title))
    server.has_ranges = has_ranges
    assert (titles(), server.starts[-1]) == ([title], 0)


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:60] + b"xx" + data[62:]])
def test_a_damaged_download_is_fetched_again(server, titles, damage):
    (path,) = download_site("tea", server.url)
    path.write_bytes(damage(path.read_bytes()))
    assert (titles(), server.starts) == (["Green"], [0, 0])


@pytest.mark.parametrize("folder", ["dumps_20250630", "dumps_20250630/dumps_20250630"])
def test_a_later_dump_is_named_by_its_date(server, titles, folder):
    pack(server.folder / folder / "tea.stackexchange.com.7z", site("Later"))
    pack(server.folder / folder / "stackoverflow.com.7z", site("Whole"))
    assert titles() + titles(site_date="2025-06-30") == ["Green", "Later"]
    assert titles("stackoverflow", site_date="20250630") == ["Whole"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"site": "coffee"}, r"there is no .*coffee\.stackexchange\.com\.7z \(404\)"),
        ({"site": "page"}, "not a whole 7z"),
        ({"site_date": "June"}, "write the dump's date as"),
        ({"site": "www", "site_date": "2025-06-30"}, "is the local"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(titles, write, tmp_path, keys, cause):
    write("www/dumps/page.stackexchange.com.7z", "<html>Busy</html>")
    with pytest.raises(InputError, match=cause):
        titles(**keys)
    assert {path.suffix for path in (tmp_path / "cache").rglob("*.*")} <= {".lock"}


@pytest.mark.parametrize(
    ("name", "archive"),
    [
        ("Video", "avp.stackexchange.com"),
        ("https://psychology.stackexchange.com/", "cogsci.stackexchange.com"),
        ("writing.meta", "writers.meta.stackexchange.com"),
        ("meta", "meta.stackexchange.com"),
        ("ru.stackoverflow", "ru.stackoverflow.com"),
        ("meta.superuser", "meta.superuser.com"),
        ("superuser.com", "superuser.com"),
        ("mathoverflow", "mathoverflow.net"),
        ("stackoverflow", "stackoverflow.com-Posts"),
    ],
)
def test_site_names(name, archive):
    assert archive_names(name)[0][0] == f"{archive}.7z"
