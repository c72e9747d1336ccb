"""The channels and the training settings that suit a corpus."""

import fnmatch
from typing import NamedTuple

from casejax.config import Settings
from casejax.corpus.keys import NGRAMS
from casejax.knob import K
from casejax.model.channels import Channel


class Corpus(NamedTuple):
    """What a system's defaults depend on."""

    post_clozes: int
    question_clozes: int
    outside_tables: int


def _channel(keys: str, table: str) -> Channel:
    source, kind = table.split(".")
    place = {"outside": f"outside table {int(kind) + 1 if kind.isdigit() else ''}", "spelling": f"spelling ({kind})"}
    return Channel(f"{keys} in {place.get(source, source)}", keys, table)


def paper_channels(corpus: Corpus) -> list[Channel]:
    return [_channel("context", "posts.entities")]


def gated_channels(corpus: Corpus) -> list[Channel]:
    sources = ["posts", "questions"] if corpus.question_clozes else ["posts"]
    topics = [f"{source}.topics" for source in sources]
    outside = [f"outside.{number}" for number in range(corpus.outside_tables)]
    return [
        *(_channel("context", table) for table in topics[:1] + outside),
        *(_channel(keys, table) for table in topics[-1:] + outside for keys in ("parts", "mentions")),
        *(_channel(keys, f"{source}.{keys}") for source in sources for keys in list(NGRAMS)[:5]),
        *(
            _channel(keys, f"questions.{keys}")
            for keys in (
                "second-left,second-right," + "related-left,related-right," * bool(outside) + K("qng", "")
            ).split(",")
            if keys and corpus.question_clozes
        ),
        *(_channel(keys, f"posts.{keys}") for keys in K("png", "").split(",") if keys),
        *(_channel(keys, "spelling.same") for keys in ("tags", "answers", "inside")),
        _channel("parts", "spelling.part"),
        _channel("initials", "spelling.letters"),
    ]


def paper_recipe(corpus: Corpus) -> Settings:
    """Halving the rate every epoch would leave a small corpus a few dozen useful steps, so it gets its own schedule."""
    return _small_recipe(corpus) if corpus.post_clozes < SMALL else {}


def _small_recipe(corpus: Corpus) -> Settings:
    epochs = min(max(round(K("seen", 300_000) / max(corpus.post_clozes, 1)), 2), K("most", 12))
    train = {"batch_size": 128 if corpus.post_clozes < 50_000 else 256, "schedule": "linear", "learning_rate": 4e-3}
    return {"train": train | {"epochs": epochs, "dropout": 0.3, "finetune_dropout": 0.3}}


def gated_recipe(corpus: Corpus) -> Settings:
    if corpus.post_clozes < SMALL:
        small = _small_recipe(corpus)["train"]
        mix = {"finetune_epochs": small["epochs"], "finetune_learning_rate": small["learning_rate"]}
        return {"train": small | mix | {"epochs": 0, "finetune_posts": corpus.post_clozes}}
    return {
        "model": {"units": 128, "word_size": 128, "readout": 384},
        "train": {
            "schedule": "linear",
            "epochs": 2,
            "learning_rate": 3e-3,
            "dropout": 0.2,
            "finetune_epochs": 4,
            "finetune_learning_rate": 3.5e-3,
            "finetune_dropout": 0.4,
            "finetune_mix": 0.3,
            "finetune_posts": max(80_000 - corpus.question_clozes, 0),
        },
    }


SMALL = 200_000
"""A corpus with fewer clozes in its posts is small."""


def channels_on_posts(channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
    """The first stage is long, so it has only the tags' counts. The other channels join for fine-tuning."""
    return tuple(
        channel
        for channel in channels
        if any(fnmatch.fnmatch(channel.name, p) for p in K("pre", "context in posts,*(same)").split(","))
    )


def pretrained_recipe(corpus: Corpus) -> Settings:
    """Laid over a system's recipe. A pretrained encoder is dear, so it reads as few posts as it can."""
    if corpus.question_clozes < 10_000:
        return {"train": {"batch_size": 64, "finetune_epochs": 3, "finetune_posts": min(corpus.post_clozes, 30_000)}}
    return {"train": {"finetune_epochs": 2, "finetune_mix": 0, "finetune_posts": 0, "finetune_batch_size": 64}}
