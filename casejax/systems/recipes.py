"""The settings that suit each system on a corpus of a given size. The user's own are laid over them."""

from typing import NamedTuple

from casejax.config import Settings, TrainConfig
from casejax.data.sizes import MANY_CLOZES, MANY_QUESTIONS, SMALL_CORPUS


class CorpusSize(NamedTuple):
    """What a system's defaults depend on."""

    post_clozes: int
    question_clozes: int
    outside_tables: int


_WIDEST_BATCH, _FEWEST_STEPS_PER_EPOCH, _HIGHEST_RATE = 8192, 1400, 5e-3


def no_training(corpus: CorpusSize) -> Settings:
    return {"train": {"epochs": 0, "finetune_epochs": 0}}


def paper_recipe(corpus: CorpusSize) -> Settings:
    """Halving the rate every epoch would leave a small corpus few useful steps, so it gets its own schedule."""
    if corpus.post_clozes >= SMALL_CORPUS:
        return {}
    epochs = _epochs(corpus, clozes=300_000, most=12)
    return {"train": _small_batches(corpus) | {"epochs": epochs, "dropout": 0.3, "finetune_dropout": 0.3}}


def _epochs(corpus: CorpusSize, clozes: int, most: int) -> int:
    return min(max(round(clozes / max(corpus.post_clozes, 1)), 2), most)


def _small_batches(corpus: CorpusSize) -> dict[str, object]:
    batch_size = 32 if corpus.post_clozes < 3_000 else 128 if corpus.post_clozes < 50_000 else 256
    return {"batch_size": batch_size, "schedule": "linear", "learning_rate": 4e-3, "finetune_learning_rate": 4e-3}


def gated_recipe(corpus: CorpusSize) -> Settings:
    """A small corpus has one stage, with every channel, on all its posts and questions."""
    if corpus.post_clozes < SMALL_CORPUS:
        mix = {"finetune_epochs": _epochs(corpus, clozes=150_000, most=4), "finetune_posts": corpus.post_clozes}
        return {
            "model": {"readout": 256},
            "train": _small_batches(corpus) | mix | {"epochs": 0, "finetune_dropout": 0.5},
        }
    return {
        "model": {"units": 128, "word_size": 128, "readout": 384},
        "train": {
            "schedule": "linear",
            "epochs": 1 if corpus.post_clozes >= MANY_CLOZES else 2,
            "learning_rate": 4e-3,
            "dropout": 0.1,
            "finetune_epochs": 3,
            "finetune_learning_rate": 3.5e-3,
            "finetune_dropout": 0.45,
            "finetune_mix": 0.4,
            "finetune_posts": 0 if corpus.question_clozes >= MANY_QUESTIONS else SMALL_CORPUS,
        },
    }


def pretrained_recipe(corpus: CorpusSize) -> Settings:
    """Laid over a system's recipe. A pretrained encoder is slow, so it reads as few posts as it can."""
    posts = 0 if corpus.question_clozes >= MANY_QUESTIONS else 30_000
    steps = {
        "epochs": min(1, corpus.post_clozes // SMALL_CORPUS),
        "finetune_epochs": 2,
        "finetune_batch_size": 96,
        "finetune_learning_rate": 1.5e-3,
        "checkpoint_seconds": 600,
    }
    return {"train": steps | {"finetune_mix": 0, "finetune_posts": posts, "finetune_dropout": 0.2}}


def reader_recipe(corpus: CorpusSize) -> Settings:
    """Half the original's units and few epochs, so that it trains in minutes on a CPU."""
    is_small = corpus.question_clozes < MANY_QUESTIONS
    train = {"epochs": 0, "finetune_mix": 0, "schedule": "linear", "batch_size": 32 if is_small else 128}
    finetune = {"finetune_epochs": 6 if is_small else 2, "finetune_learning_rate": 3e-3, "finetune_dropout": 0.3}
    return {"model": {"units": 64}, "train": train | finetune}


def accelerator_recipe(corpus: CorpusSize, usual: TrainConfig) -> Settings:
    """Laid over a system's recipe. The stage on posts gets the widest batch that leaves it enough steps.

    The learning rate grows with the root of the batch size, up to the highest that any recipe uses.
    """
    batch_size = usual.batch_size
    while batch_size < _WIDEST_BATCH and corpus.post_clozes >= 2 * batch_size * _FEWEST_STEPS_PER_EPOCH:
        batch_size *= 2
    if batch_size == usual.batch_size or not usual.epochs:
        return {}
    rate = min(usual.learning_rate * (batch_size / usual.batch_size) ** 0.5, _HIGHEST_RATE)
    finetune_batch_size = usual.finetune_batch_size or usual.batch_size
    return {"train": {"batch_size": batch_size, "learning_rate": rate, "finetune_batch_size": finetune_batch_size}}
