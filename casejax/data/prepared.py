"""Prepared data: a memory-mapped folder in the cache, shared by every run on the same inputs and settings."""

import contextlib
import copy
import functools
import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

import filelock
import msgspec
import numpy as np

from casejax.config import DataConfig, cache_folder
from casejax.data.arrays import ArrayWriter, Csr, mapped
from casejax.data.build import Summary, build
from casejax.data.clozes import Clozes, context_of
from casejax.data.counts import Counts, count, counted_keys, load_counts, save_counts, spelling_counts
from casejax.data.keys import keys_of
from casejax.data.vocabulary import Vocabulary
from casejax.sources.read import input_files
from casejax.sources.records import Question
from casejax.support import parallel
from casejax.support.files import atomic_write, checksum, is_intact, seal
from casejax.support.progress import log, progress

_VERSION = 11
"""Raise it whenever a change to the code changes what is prepared."""
_PARALLEL_BYTES = 5_000_000
_KEY_CHUNK, _COUNT_CHUNK = 2**14, 2**18


def prepare(data: DataConfig, holds_out: bool = True) -> Prepared:
    """Prepares the data, unless that has been done. A process that finds another at it waits for the result."""
    files = input_files(data)
    # A name matters as well as the content: it gives a table its format, and a docstring its tags.
    contents = [(str(path.absolute()), str(path.resolve()), _content_key(path)) for path in files]
    inputs = msgspec.json.encode([msgspec.structs.replace(data, root=""), holds_out, contents, _VERSION])
    folder = cache_folder() / "prepared" / hashlib.blake2b(inputs, digest_size=10).hexdigest()
    with _cache_entry(folder) as draft:
        if draft:
            log.info("preparing the data in %s", folder)
            with workers_for(files) as map_parts:
                build(data, holds_out, draft, map_parts)
    return Prepared(folder)


def workers_for(files: list[Path]) -> contextlib.AbstractContextManager[parallel.Map]:
    is_large = sum(path.stat().st_size for path in files) > _PARALLEL_BYTES
    return parallel.processes(parallel.cores() if is_large else 1)


def _content_key(path: Path) -> str:
    """A pipe can be read only once, and what comes through it is always new."""
    return checksum(path) if path.is_file() else uuid.uuid4().hex


@contextlib.contextmanager
def _cache_entry(folder: Path) -> Iterator[Path | None]:
    """Yields None if `folder` is there and intact. Otherwise yields an empty draft of it to fill, under a lock."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
        if is_intact(folder):
            yield None
            return
        if folder.exists():
            log.warning("%s is damaged, and will be made again", folder)
        with atomic_write(folder) as draft:
            draft.mkdir()
            yield draft
            seal(draft)


class Prepared:
    """Keys, tables and word vectors are added to the folder when they are first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary = msgspec.json.decode((folder / "summary.json").read_bytes(), type=Summary)
        self.vocabulary = Vocabulary.load(folder / "vocabulary.json")
        self.clozes = self._map_clozes()
        self.sentence_clozes = self.array("sentence_clozes")
        """Sentence s has the clozes from `sentence_clozes[s]` up to `sentence_clozes[s + 1]`."""
        self._checked: set[str] = set()

    def array(self, name: str) -> np.ndarray:
        return mapped(self.folder, name)

    def _map_clozes(self) -> Clozes:
        return Clozes(*map(self.array, Clozes._fields))

    def remapped(self) -> Self:
        """A copy with mappings of its own. The pages that are read through it leave memory when it goes."""
        fresh = copy.copy(self)
        fresh.clozes, fresh.sentence_clozes = self._map_clozes(), self.array("sentence_clozes")
        return fresh

    @functools.cached_property
    def questions(self) -> dict[str, list[Question]]:
        """What is scored: "dev", "test", "dev-posts" and "test-posts"."""
        return msgspec.json.decode((self.folder / "questions.json").read_bytes(), type=dict[str, list[Question]])

    def size(self, origin: str) -> int:
        """The number of clozes of "posts", "questions" or "variants"."""
        return len(range(*self.summary.clozes[origin]))

    def sentences(self, origin: str) -> np.ndarray:
        return np.arange(*self.sentence_clozes.searchsorted(self.summary.clozes[origin]), dtype=np.int32)

    @functools.cached_property
    def cloze_counts(self) -> np.ndarray:
        """By sentence. The last is zero, for the sentence -1 that pads a batch."""
        return np.diff(self.array("sentence_clozes"), append=self.sentence_clozes[-1]).astype(np.int16)

    @functools.cached_property
    def largest_groups(self) -> tuple[int, int]:
        """The most clozes that are left out of the counts with any cloze of a post, and with any of a question."""
        of_posts, of_questions = np.split(self.array("groups"), [self.size("posts")])
        return int(np.diff(of_posts).max(initial=1)), int(np.diff(of_questions).max(initial=1))

    def tag_uses(self) -> dict[str, int]:
        """Each tag's training posts."""
        uses = np.bincount(self.array("post_tags").ravel()).tolist()
        return {self.vocabulary.words[tag]: count for tag, count in enumerate(uses) if tag and count}

    def post_sentences(self, second_readings: bool = False) -> tuple[Csr, np.ndarray]:
        """The tokens of the training posts' sentences, and each one's post. See `phrases` for second readings."""
        lengths, posts = self.array("sentence_lengths").astype(np.int64), self.array("sentence_posts")
        tokens, kept = self.array("tokens")[: lengths.sum()], self.array("is_first_reading")
        if second_readings:
            return Csr.of(lengths, tokens), posts
        return Csr.of(lengths[kept], tokens[np.repeat(kept, lengths)]), posts[kept]

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder inside this one, which `make` fills the first time that it is asked for."""
        if name not in self._checked:
            with _cache_entry(self.folder / name) as draft:
                if draft:
                    make(draft)
            self._checked.add(name)
        return self.folder / name

    def keys(self, kinds: Iterable[str]) -> dict[str, np.ndarray]:
        """Every cloze's keys of each kind. Those that are not cached yet are found in one pass."""
        names = {kind: f"keys.{kind}" for kind in sorted(set(kinds))}
        with contextlib.ExitStack() as stack:
            drafts = {}
            for kind, name in names.items():
                if name not in self._checked and (draft := stack.enter_context(_cache_entry(self.folder / name))):
                    drafts[kind] = draft
            if drafts:
                self._write_keys(drafts)
        self._checked.update(names.values())
        return {kind: self.array(f"{name}/keys") for kind, name in names.items()}

    def keys_at(self, kinds: Iterable[str], clozes: np.ndarray) -> dict[str, np.ndarray]:
        """Those of some clozes. One file is mapped at a time."""
        return {kind: self.keys([kind])[kind].take(clozes, axis=0) for kind in set(kinds)}

    def _write_keys(self, drafts: dict[str, Path]) -> None:
        def find(start: int) -> list[np.ndarray]:
            context = context_of(self.remapped().clozes, slice(start, start + _KEY_CHUNK), self.vocabulary)
            return [keys_of(context, kind) for kind in drafts]

        writers, total = [ArrayWriter(draft) for draft in drafts.values()], len(self.clozes.blanks)
        with parallel.threads(parallel.cores()) as map_chunks, progress("finding keys", total, "clozes") as advance:
            for found in map_chunks(find, range(0, total, _KEY_CHUNK)):
                for writer, keys in zip(writers, found, strict=True):
                    writer.append(keys=keys)
                advance(len(found[0]))

    def counts(self, tables: Iterable[str]) -> dict[str, Counts]:
        return {table: load_counts(path) for table, path in self.table_files(tables).items()}

    def table_files(self, tables: Iterable[str]) -> dict[str, Path]:
        """Tables by name: "posts.KEYS", "questions.KEYS", "spelling.KIND", "outside.NUMBER" or "outside.all"."""
        tables = sorted(set(tables))
        self.keys(table.split(".")[1] for table in tables if table.split(".")[0] in self.summary.clozes)
        with parallel.threads(min(parallel.cores(), 4)) as map_tables:
            return dict(zip(tables, map_tables(self._table_file, tables), strict=True))

    def _table_file(self, table: str) -> Path:
        origin, kind = table.split(".")
        if origin == "outside":
            return self.folder / f"{table}.npz"

        def make(folder: Path) -> None:
            counts = (
                spelling_counts(kind, self.vocabulary) if origin == "spelling" else count(self._pairs(origin, kind))
            )
            save_counts(folder / "counts.npz", counts)

        return self.cached(f"table.{table}", make) / "counts.npz"

    def _pairs(self, origin: str, kind: str) -> Iterator[tuple[np.ndarray, np.ndarray, None]]:
        first, stop = self.summary.clozes[origin]
        for start in range(first, stop, _COUNT_CHUNK):
            chunk = slice(start, min(start + _COUNT_CHUNK, stop))
            words = self.array("tokens")[self.array("blanks")[chunk]]
            keys = counted_keys(kind, self.array(f"keys.{kind}/keys")[chunk], words)
            clozes, slots = keys.nonzero()
            yield keys[clozes, slots], self.vocabulary.answer_of[words][clozes], None
