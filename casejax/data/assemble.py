"""Writes the training arrays: the clozes of posts, then of questions, then of the questions' variants."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from casejax.data.arrays import ArrayWriter, padded
from casejax.data.clozes import TokenizedQuestion, to_clozes
from casejax.data.phrases import PhraseSplitter
from casejax.data.sentences import NO_THREAD, Sentences
from casejax.data.sizes import SMALL_CORPUS
from casejax.data.splits import hash_fraction
from casejax.data.vocabulary import LEAD, UNKNOWN, Vocabulary
from casejax.model.kinds import Kind
from casejax.sources.records import Post

MOST_LEFT_OUT = 32
"""The most clozes that are taken out of the counts along with one."""
_CLOZES_AT_ONCE = 2**18
_UNFINISHED_SHARE, _UNTAGGED_SHARE = 0.12, 0.05


class Assembler:
    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.writer = ArrayWriter(folder)
        self.mentions = np.zeros(len(vocabulary.answers), np.int64)
        self._phrases = PhraseSplitter(vocabulary)
        self._threads: list[np.ndarray] = []

    def size(self, name: str) -> int:
        return self.writer.lengths.get(name, 0)

    def add_posts(self, words: list[str], part: Sentences, kept: np.ndarray) -> None:
        """Adds the sentences of `part` that `kept` marks."""
        vocabulary = self.vocabulary
        numbers = vocabulary.number(words)[0]
        numbers[numbers >= len(vocabulary.words)] = UNKNOWN
        tokens = numbers[part.tokens[np.repeat(kept, part.lengths)]]
        tokens, lengths, originals, may_be_blank = self._phrases.readings(tokens, part.lengths[kept])
        posts = part.posts[kept][originals]
        ends = np.cumsum(lengths, dtype=np.int64)
        blanks = (may_be_blank & (vocabulary.answer_of[tokens] >= 0)).nonzero()[0]
        sentences = np.searchsorted(ends, blanks, side="right")
        tags = padded(numbers[part.tags], part.tag_counts, vocabulary.stored.tag_slots)
        after = ends[sentences] - blanks - 1
        self.mentions += np.bincount(vocabulary.answer_of[tokens[blanks]], minlength=len(self.mentions))
        if self.size("blanks") < SMALL_CORPUS:
            self._threads.append(part.thread_hashes[posts[sentences]])
        tags[np.bincount(posts, minlength=len(tags)) == 0] = 0  # a held-out post's tags are not trained on either
        self.writer.append(sentence_lengths=lengths, sentence_posts=posts + self.size("post_tags"), post_tags=tags)
        self.writer.append(is_first_reading=np.diff(originals, prepend=-1) > 0)
        kinds = np.full(len(blanks), Kind.POST)
        self._append(tokens, blanks, lengths[sentences] - after - 1, after, tags[posts[sentences]], kinds)

    def add_texts(self, posts: list[Post], training: np.ndarray) -> None:
        """Keeps the id and the text of the posts whose places `training` has. The others get empty records."""
        records = [b""] * len(posts)
        for place in np.unique(training).tolist():
            records[place] = msgspec.msgpack.encode((posts[place].id, posts[place].text))
        sizes = np.array([*map(len, records)], np.int64)
        self.writer.append(post_records=np.frombuffer(b"".join(records), np.uint8), post_record_sizes=sizes)

    def add_questions(self, questions: Sequence[tuple[TokenizedQuestion, str]]) -> dict[str, tuple[int, int]]:
        """Adds (question, answer token) pairs after all posts. Returns the range of clozes of each origin."""
        posts = self.size("blanks")
        self._group_posts(posts)

        questions = sorted(questions, key=lambda pair: (_sentence(*pair), len(pair[0].before)))
        heads = [
            hash_fraction(" ".join(tokenized.tags[:1] or _sentence(tokenized, answer)[1]))
            for tokenized, answer in questions
        ]
        self._append_questions(questions)
        ranges = self._append_groups(np.array(heads), posts)

        # The gated model also learns from some questions cut off after the blank, and from some without their tags.
        originals, variants = [], []
        for place, (tokenized, answer) in enumerate(questions):
            chance = hash_fraction(" ".join([*tokenized.before, answer]))
            if chance < _UNFINISHED_SHARE and tokenized.kind == Kind.QUESTION:
                variants.append((tokenized._replace(after=[], kind=Kind.UNFINISHED), answer))
            elif chance > 1 - _UNTAGGED_SHARE and tokenized.before[1:2] == [LEAD]:
                variants.append((tokenized._replace(before=tokenized.before[2:], tags=[]), answer))
            else:
                continue
            originals.append(place)
        self._append_questions(variants)
        self.writer.append(groups=ranges[originals])
        self.writer.append(sentence_clozes=np.array([self.size("blanks")], np.int64))
        first_variant = posts + len(questions)
        return {
            "posts": (0, posts),
            "questions": (posts, first_variant),
            "variants": (first_variant, self.size("blanks")),
        }

    def _group_posts(self, clozes: int) -> None:
        """A small corpus knows a tag from a handful of threads, so there a cloze's group is its whole thread."""
        if clozes < SMALL_CORPUS:
            threads = np.concatenate(self._threads)
            self._append_groups(np.where(threads == NO_THREAD, -np.arange(clozes), threads), 0)
            return
        for start in range(0, clozes, _CLOZES_AT_ONCE):
            self._append_groups(np.arange(min(_CLOZES_AT_ONCE, clozes - start)), start)

    def _append_questions(self, questions: Sequence[tuple[TokenizedQuestion, str]]) -> None:
        """Neighbours that are one sentence with different blanks come to share it."""
        slots = self.vocabulary.stored.tag_slots
        clozes = to_clozes([tokenized for tokenized, _ in questions], self.vocabulary, [slots])[0]
        clozes.tokens[clozes.blanks] = self.vocabulary.number([answer for _, answer in questions])[0]
        names = [_sentence(*question) for question in questions]
        is_new = np.array([not i or names[i] != names[i - 1] for i in range(len(names))], bool)
        lengths = clozes.before + clozes.after + 1
        starts = np.cumsum(lengths * is_new, dtype=np.int64) - lengths
        known = len(self.vocabulary.words)
        tokens, tags = (
            np.where(x < known, x, UNKNOWN) for x in (clozes.tokens[np.repeat(is_new, lengths)], clozes.tags)
        )
        self._append(tokens, starts + clozes.before, clozes.before, clozes.after, tags[:, :slots], clozes.kinds)

    def _append(self, tokens: np.ndarray, blanks: np.ndarray, *columns: np.ndarray) -> None:
        before, after, tags, kinds = columns
        opens_sentence = np.diff(blanks - before, prepend=-1) != 0
        self.writer.append(
            sentence_clozes=opens_sentence.nonzero()[0].astype(np.int64) + self.size("blanks"),
            blanks=blanks.astype(np.int64) + self.size("tokens"),
            tokens=tokens.astype(np.int32),
            before=before.astype(np.int16),
            after=after.astype(np.int16),
            tags=tags.astype(np.int32),
            kinds=kinds.astype(np.int8),
        )

    def _append_groups(self, groups: np.ndarray, offset: int) -> np.ndarray:
        """`members[groups[i, 0] : groups[i, 1]]` are the clozes of cloze i's group that lie nearest to it."""
        members = np.argsort(groups, kind="stable")
        ordered = groups[members]
        first, stop = np.searchsorted(ordered, ordered), np.searchsorted(ordered, ordered, side="right")
        first = np.maximum(first, np.minimum(np.arange(len(groups)) - MOST_LEFT_OUT // 2, stop - MOST_LEFT_OUT))
        bounds = np.empty((len(groups), 2), np.int32)
        bounds[members, 0], bounds[members, 1] = first + offset, np.minimum(stop, first + MOST_LEFT_OUT) + offset
        self.writer.append(members=(members + offset).astype(np.int32), groups=bounds)
        return bounds


def _sentence(tokenized: TokenizedQuestion, answer: str) -> tuple[list[str], list[str]]:
    return tokenized.tags, [*tokenized.before, answer, *tokenized.after]
