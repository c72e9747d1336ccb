"""The channels and the training settings that suit a corpus."""

from typing import NamedTuple

from casejax.config import Settings
from casejax.model.channels import Channel


class Corpus(NamedTuple):
    """What a system's defaults depend on."""

    post_clozes: int
    question_clozes: int
    outside_tables: int


SMALL = 200_000
"""A corpus with fewer clozes in its posts is small."""
FEW_QUESTIONS, _MANY_QUESTIONS = 1_000, 10_000
_NGRAMS = "left", "right", "left2", "right2", "around"


def _channel(keys: str, table: str) -> Channel:
    source, kind = table.split(".")
    if source == "outside":
        source = f"outside table {int(kind) + 1}"
    return Channel(f"{'tags' if keys == 'context' else keys} in {source}", keys, table)


def paper_channels(corpus: Corpus) -> list[Channel]:
    return [_channel("context", "posts.context")]


def gated_channels(corpus: Corpus) -> list[Channel]:
    outside = [f"outside.{number}" for number in range(corpus.outside_tables)]
    # Questions say more about questions than posts do, once there are enough of them.
    has_many = corpus.question_clozes >= _MANY_QUESTIONS
    topics = "questions.topics" if has_many else "posts.entities"
    in_questions = *_NGRAMS, "second-left", "second-right", *(("related-left", "related-right") if outside else ())
    return [
        *(_channel("context", table) for table in ("posts.entities", *outside)),
        *(_channel(keys, table) for table in (topics, *outside) for keys in ("parts", "mentions")),
        *(_channel(keys, f"posts.{keys}") for keys in (_NGRAMS if has_many else ("words", *_NGRAMS))),
        *(_channel(keys, f"questions.{keys}") for keys in in_questions if corpus.question_clozes >= FEW_QUESTIONS),
        Channel("spelling: is a tag", "tags", "spelling.same"),
        Channel("spelling: is in the sentence", "answers", "spelling.same"),
        Channel("spelling: is inside the head", "inside", "spelling.same"),
        Channel("spelling: shares a part with the head", "parts", "spelling.part"),
        Channel("spelling: is the initials", "initials", "spelling.letters"),
    ]


def channels_on_posts(channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
    """The first stage is long, so it has only cheap channels. The others join for fine-tuning."""
    return tuple(each for each in channels if each.name == "tags in posts" or each.table == "spelling.same")


def paper_recipe(corpus: Corpus) -> Settings:
    """Halving the rate every epoch would leave a small corpus few useful steps, so it gets its own schedule."""
    if corpus.post_clozes >= SMALL:
        return {}
    epochs = _epochs(corpus, clozes=300_000, most=12)
    return {"train": _small_batches(corpus) | {"epochs": epochs, "dropout": 0.3, "finetune_dropout": 0.3}}


def _epochs(corpus: Corpus, clozes: int, most: int) -> int:
    return min(max(round(clozes / max(corpus.post_clozes, 1)), 2), most)


def _small_batches(corpus: Corpus) -> dict[str, object]:
    batch_size = 32 if corpus.post_clozes < 3_000 else 128 if corpus.post_clozes < 50_000 else 256
    return {"batch_size": batch_size, "schedule": "linear", "learning_rate": 4e-3, "finetune_learning_rate": 4e-3}


def gated_recipe(corpus: Corpus) -> Settings:
    """A small corpus has one stage, with every channel, on all its posts and questions."""
    if corpus.post_clozes < SMALL:
        mix = {"finetune_epochs": _epochs(corpus, clozes=200_000, most=4), "finetune_posts": corpus.post_clozes}
        return {
            "model": {"readout": 256},
            "train": _small_batches(corpus) | mix | {"epochs": 0, "finetune_dropout": 0.5},
        }
    return {
        "model": {"units": 192, "word_size": 128, "readout": 384},
        "train": {
            "schedule": "linear",
            "epochs": 2,
            "learning_rate": 3e-3,
            "dropout": 0.2,
            "finetune_epochs": 4,
            "finetune_learning_rate": 3.5e-3,
            "finetune_dropout": 0.45,
            "finetune_mix": 0.4,
            "finetune_posts": 0 if corpus.question_clozes >= _MANY_QUESTIONS else SMALL,
        },
    }


def pretrained_recipe(corpus: Corpus) -> Settings:
    """Laid over a system's recipe. A pretrained encoder is dear, so it reads as few posts as it can."""
    posts = 0 if corpus.question_clozes >= _MANY_QUESTIONS else 30_000
    steps = {
        "epochs": min(1, corpus.post_clozes // SMALL),
        "finetune_epochs": 2,
        "finetune_batch_size": 64,
        "finetune_learning_rate": 1.5e-3,
    }
    return {"train": steps | {"finetune_mix": 0, "finetune_posts": posts, "finetune_dropout": 0.3}}
