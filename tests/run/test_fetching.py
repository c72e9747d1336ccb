import pytest

from casejax import InputError
from casejax.config import DataConfig
from casejax.sources.read import input_files
from casejax.support.fetching import local_path
from casejax.support.files import files_under
from casejax.support.remote import Remote
from tests.sources.writers import pack


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files_under(folder)}


def test_a_copy_follows_its_folder_and_each_version_is_downloaded_once(bucket, monkeypatch):
    downloaded, download = [], Remote.download
    monkeypatch.setattr(Remote, "download", lambda *call: (downloaded.append(call[1]), download(*call)))
    for name in "data/a", "data/b [1]*", "data/deep/c", "data/empty", "database":
        bucket.write(name, "" if "empty" in name else "old")
    copy = local_path(f"{bucket.url}/data")
    assert local_path(f"{bucket.url}/data/") == copy
    assert downloaded == list(contents(copy)) == ["a", "b [1]*", "deep/c", "empty"]

    downloaded.clear()
    bucket.write("data/a", "new")
    bucket.delete("data/deep/c")
    bucket.write("data/deep", "now a file")
    (copy / "b [1]*").write_text("spoilt")
    assert contents(local_path(f"{bucket.url}/data")) == {
        "a": "new",
        "b [1]*": "old",
        "deep": "now a file",
        "empty": "",
    }
    assert downloaded == ["a", "b [1]*", "deep"]


def test_a_download_that_is_cut_short_leaves_no_half_file(gs, monkeypatch):
    def cut_short(remote, name, target):
        target.write_text("wh")
        raise InputError("cut short")

    url = gs.write("posts.csv", "whole")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="cut short"):
        patch.setattr(Remote, "download", cut_short)
        local_path(url)
    assert local_path(url).read_text() == "whole"


@pytest.mark.parametrize("name", ["../../../../escaped", "..\\escaped", "/escaped"])
def test_no_name_in_a_listing_leads_out_of_the_copy(gs, tmp_path, monkeypatch, name):
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "cache"))
    key = f"{gs.key}/data/{name}"  # a real bucket can hold such a name, but the emulator cannot
    monkeypatch.setattr(
        Remote(gs.url)._client(), "find", lambda *_, **__: {key: {"name": key, "type": "file", "size": 1}}
    )
    with pytest.raises(InputError, match="leads outside"):
        local_path(f"{gs.url}/data")
    assert files_under(tmp_path) == []


def test_each_kind_of_source_fetches_what_it_reads_and_no_more(gs, tmp_path):
    dump = "so/Posts.xml", "so/tags.xml.gz", "so/Votes.xml", "so/old/Comments.xml"
    quasar = "corpus/qaSentences.tsv", "corpus/tagsByThread.tsv", "corpus/other.tsv", "asked/dev.csv"
    for name in *dump, *quasar, "package/__init__.py", "package/inner/module.py":
        gs.write(name, "x")
    for table in "Posts", "Tags", "Votes":
        gs.write(f"packed/beer-{table}.7z", pack(tmp_path / "archive.7z", {f"{table}.xml": "x"}).read_bytes())
    (tmp_path / "local.csv").write_text("x")

    def names(root=gs.url, **keys):
        return sorted(path.name for path in input_files(DataConfig(root=root, **keys)))

    assert names(site="so") == names(site="so/Posts.xml") == ["Posts.xml", "tags.xml.gz"]
    assert names(site="packed/beer-Posts.7z") == ["beer-Posts.7z", "beer-Tags.7z"]
    (posts, _) = input_files(DataConfig(site=f"{gs.url}/so/Posts.xml"))
    assert list(contents(posts.parent)) == ["Posts.xml", "tags.xml.gz"]
    assert names(quasar_sentences=quasar[0], questions="asked") == ["dev.csv", "qaSentences.tsv", "tagsByThread.tsv"]
    assert names(docstrings=("package",)) == ["__init__.py", "module.py"]
    assert names(f"{gs.url}/so", posts=("../asked/dev.csv", str(tmp_path / "local.csv"))) == ["dev.csv", "local.csv"]
    with pytest.raises(InputError, match=f"data.posts: {gs.url}/none.csv does not exist"):
        names(posts=("none.csv",))
    with pytest.raises(InputError, match=f"data.posts: {gs.url}/so must be a file"):
        names(posts=("so",))
