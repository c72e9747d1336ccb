from pathlib import Path

import pytest

from casejax import InputError
from casejax.config import read_settings, to_config
from casejax.systems import resolve
from casejax.systems.recipes import CorpusSize
from casejax.training.plan import plan

TEXT = '[data]\nposts = "bière.csv"\n[train]\nepochs = 7\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "c.toml").write_text(TEXT, encoding, newline="\r\n")
    assert read_settings(tmp_path / "c.toml") == {"data": {"posts": ("bière.csv",)}, "train": {"epochs": 7}}


def test_flags_beat_the_file_which_beats_the_recipe(tmp_path):
    (tmp_path / "c.toml").write_text(TEXT)
    flags = {
        "data.posts": ["a", "b"],
        "data.counts": ["[]"],
        "data.site": ["2048"],
        "data.columns": ['{text = "Body"}'],
    }
    config = resolve(
        read_settings(tmp_path / "c.toml", flags | {"train.dropout": ["0.5"]}), CorpusSize(10**6, 10**5, 0)
    )
    assert (config.data.posts, config.data.counts, config.data.site) == (("a", "b"), (), "2048")
    assert (config.data.columns, config.train.epochs, config.train.dropout) == ({"text": "Body"}, 7, 0.5)
    assert (config.model.name, config.train.schedule) == ("case-gated", "linear")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[train]\nepoch = 1", "did you mean train.epochs"),
        ("[model]\nseed = 1", "did you mean train.seed"),
        ("site = 'iot'", r"under one of the headings"),
        ("[train]\nbatch_size = 0", "train.batch_size = 0"),
        ("[model]\nunits = 100000", "model.units = 100000.*4096"),
        ("[train]\nepochs = ", "c.toml"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "c.toml")


@pytest.mark.parametrize("name", ["quickstart", "stackoverflow", "quasar_s", "stackexchange"])
def test_the_shipped_configs_name_a_corpus(name):
    data = to_config(read_settings(Path(__file__).parents[1] / "configs" / f"{name}.toml")).data
    assert data.docstrings or data.posts or data.quasar or data.site


@pytest.mark.parametrize(
    ("encoder", "advice"), [("bigur", "Did you mean bigru"), ("lstm", "OWNER/NAME"), ("a/b/c", "OWNER/NAME")]
)
def test_a_mistyped_encoder_is_refused_before_the_data_is_read_or_the_hub_is_asked(encoder, advice):
    with pytest.raises(InputError, match=advice):
        plan({"data": {"posts": ["absent.csv"]}, "model": {"encoder": encoder}})


def test_columns_can_be_mapped_in_plain_words():
    settings = read_settings(None, {"data.columns": ["title=Summary", "tags=Custom field (a=b)"]})
    assert settings == {"data": {"columns": {"title": "Summary", "tags": "Custom field (a=b)"}}}


def test_a_name_that_starts_with_a_tilde_is_a_file_unless_it_is_a_users_home():
    assert str(to_config({}).data.path("~backup.csv")) == "~backup.csv"


def test_an_accelerator_gets_wider_batches_of_posts_where_the_corpus_leaves_enough_steps():
    def steps(clozes, **train):
        found = resolve({"model": {"name": "case-cc"}, "train": train}, CorpusSize(clozes, 30_000, 0), True).train
        return found.batch_size, found.learning_rate, found.finetune_batch_size

    assert steps(18_000_000) == (8192, 4e-3, 512)
    assert steps(3_000_000, learning_rate=0.1) == (2048, 0.1, 512)
    assert steps(500_000) == steps(18_000_000, batch_size=512) == (512, 1e-3, 0)
