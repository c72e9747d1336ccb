"""Which count tables each system looks up.

To add a channel: write a function from a `Context` to keys in `data/keys.py`, name it in `KEYS` there, and list
`channel("KEYS", "posts.KEYS")` in `gated_channels`. Counting, leaving out, saving and its gate then follow.
Keys are cached by their name, so after changing such a function, raise `_VERSION` in `data/prepared.py`.
"""

from casejax.config import ModelConfig
from casejax.data.sizes import FEW_QUESTIONS, MANY_QUESTIONS
from casejax.errors import InputError
from casejax.model.sparse import Channel
from casejax.systems.recipes import CorpusSize

_NGRAMS = "left", "right", "left2", "right2", "around"


def channel(keys: str, table: str) -> Channel:
    """Looks up `keys` in `table`. "posts.left", say, counts the answers of the posts' clozes by their "left" keys."""
    origin, kind = table.split(".")
    if origin == "outside":
        origin = "outside tables" if kind == "all" else f"outside table {int(kind) + 1}"
    return Channel(f"{'tags' if keys == 'context' else keys} in {origin}", keys, table)


def no_channels(corpus: CorpusSize, model: ModelConfig) -> list[Channel]:
    return []


def paper_channels(corpus: CorpusSize, model: ModelConfig) -> list[Channel]:
    if model.prior_table == "posts":
        return [channel("context", "posts.context")]
    if not corpus.outside_tables:
        raise InputError('model.prior_table is "counts", but data.counts names no table')
    return [channel("context", "outside.all")]


def gated_channels(corpus: CorpusSize, model: ModelConfig) -> list[Channel]:
    outside = [f"outside.{number}" for number in range(corpus.outside_tables)]
    # Questions say more about questions than posts do, once there are enough of them.
    has_many_questions = corpus.question_clozes >= MANY_QUESTIONS
    topics = "questions.topics" if has_many_questions else "posts.entities"

    channels = [channel("context", table) for table in ("posts.entities", *outside)]
    channels += [channel(keys, table) for table in (topics, *outside) for keys in ("parts", "mentions")]
    channels += [channel("neighbors", table) for table in outside]
    if has_many_questions and not outside:  # beside outside tables, these add nothing
        channels += [channel("context", topics), channel("mentions", "posts.entities")]
    if not has_many_questions:
        channels.append(channel("words", "posts.words"))
    channels += [channel(keys, f"posts.{keys}") for keys in _NGRAMS]
    if corpus.question_clozes >= FEW_QUESTIONS:
        channels += [channel(keys, f"questions.{keys}") for keys in (*_NGRAMS, "second-left", "second-right")]
        if outside:
            channels += [channel(keys, f"questions.{keys}") for keys in ("related-left", "related-right")]
    return [
        *channels,
        Channel("spelling: is a tag", "tags", "spelling.same"),
        Channel("spelling: is in the sentence", "answers", "spelling.same"),
        Channel("spelling: is inside the head", "inside", "spelling.same"),
        Channel("spelling: shares a part with the head", "parts", "spelling.part"),
        Channel("spelling: is the initials", "acronyms", "spelling.letters"),
    ]


def in_abridged_stage(channel: Channel) -> bool:
    """The stage on posts is long, so it has only cheap channels. The others join for fine-tuning."""
    return channel.table == "spelling.same" or channel.name == "tags in posts"
