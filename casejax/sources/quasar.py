"""The QUASAR-S release as it unpacks: its tagged corpus, and the contexts retrieved for each question."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from casejax.errors import InputError
from casejax.sources import prose
from casejax.sources.files import find_file, read_lines
from casejax.sources.questions import head_of
from casejax.sources.records import SPLITS, Tally
from casejax.sources.spool import (
    FATES,
    REPEATED,
    Corpus,
    MapParts,
    Part,
    batches,
    digest,
    make_labels,
    part_paths,
    write_part,
)

_THREAD = re.compile(r"\d{1,17}")
# Keeps these labels apart from those of a dump read in the same run.
_FIRST_LABEL = 1 << 62


class _Contexts(msgspec.Struct):
    uid: str
    contexts: list[tuple[float, str]]


def _contexts_file(folder: Path, kind: str, split: str) -> Path | None:
    return find_file(folder / "contexts" / kind, f"{split}_contexts.json")


def _read_contexts(path: Path) -> Iterator[tuple[str, list[str]]]:
    decoder = msgspec.json.Decoder(_Contexts, strict=False)
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                row = decoder.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                wanted = "a uid with contexts as [score, text] pairs"
                raise InputError(f"{path}, line {number}: is cut short, or is not {wanted} ({error})") from None
            yield row.uid, [text for _, text in sorted(row.contexts, key=lambda context: -context[0])]


def read_contexts(folder: Path | str, kind: Literal["short", "long"], split: str) -> Iterator[tuple[str, list[str]]]:
    """Each question's uid and its retrieved texts, best first."""
    path = _contexts_file(Path(folder), kind, split)
    if path is None:
        raise InputError(f"{folder}: has no contexts/{kind}/{split}_contexts.json.gz")
    return _read_contexts(path)


def _tagged_corpus(folder: Path) -> list[Path]:
    """The sentences and their tags. They are a separate download, so they may have a folder of their own."""
    for place in [folder, *sorted(folder.glob("*/"))]:
        if sentences := find_file(place, "qaSentences.tsv"):
            if not (tags := find_file(place, "tagsByThread.tsv")):
                raise InputError(f"data.quasar: {sentences} needs tagsByThread.tsv beside it")
            return [sentences, tags]
    return []


def _contexts_files(folder: Path) -> list[Path]:
    """Short contexts are sentences of the long ones, so reading both would count them twice."""
    found = (_contexts_file(folder, "long", split) or _contexts_file(folder, "short", split) for split in SPLITS)
    return list(filter(None, found))


def corpus_files(folder: Path) -> list[Path]:
    return _tagged_corpus(folder) or _contexts_files(folder)


def _fields(path: Path, fates: Counter[str], maxsplit: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield number, line.split("\t", maxsplit)
        else:
            fates["empty"] += 1


def _sentences(path: Path, fates: Counter[str]) -> Iterator[tuple[int, str]]:
    for number, fields in _fields(path, fates, 3):
        if fields[0] != "sent":
            fates["not a sentence"] += 1
        elif len(fields) == 4 and (thread := _THREAD.match(fields[1])):
            fates["kept"] += 1
            yield int(thread[0]), fields[3]
        else:
            raise InputError(f"{path}, line {number}: needs four fields, the second starting with a thread's number")


def _thread_tags(path: Path, fates: Counter[str]) -> Iterator[tuple[int, list[str]]]:
    for number, cells in _fields(path, fates, 2):
        fields = cells if "".join(cells[2:]).strip() else cells[:2]
        if len(fields) == 2 and _THREAD.fullmatch(fields[0].strip()) and fields[1].strip():
            fates["kept"] += 1
            yield _FIRST_LABEL + int(fields[0]), [fields[1].strip()]
        elif number == 1 and len(fields) == 2:
            fates["header"] += 1
        else:
            raise InputError(f"{path}, line {number}: needs a thread's number, a tab and one tag")
    if not fates["kept"]:
        raise InputError(f"{path}: has no tags, so no sentence would have any: copy or download it again")


def _spool_threads(job: tuple[Path, list[tuple[int, str]]]) -> Part:
    path, runs = job
    texts = ["\n".join(filter(None, map(prose.from_title, text.split("\n")))) for _, text in runs]
    threads = [thread for thread, _ in runs]
    return write_part(path, texts, make_labels([]), thread=threads, label=[_FIRST_LABEL + each for each in threads])


def _spool_tagged(sentences: Path, tags: Path, paths: Iterator[Path], map_parts: MapParts, tally: Tally) -> list[Part]:
    lists = batches(_thread_tags(tags, tally.of(tags.name)), lambda _: 0)
    parts = [write_part(next(paths), [], make_labels(batch)) for batch in lists]
    # A run of one thread's sentences is one post. The cap keeps a part small, however long a thread is.
    groups = itertools.groupby(_sentences(sentences, tally.of(sentences.name)), lambda row: row[0])
    runs = ((key, "".join(text for _, text in run)) for key, rows in groups for run in batches(rows, _length))
    kinds = [tally.of(f"{sentences.name}: threads")]
    jobs = zip(paths, batches(runs, _length), strict=False)
    return parts + [part._replace(kinds=kinds) for part in map_parts(_spool_threads, jobs)]


def _length(row: tuple[object, str]) -> int:
    return len(row[1])


def _headed_contexts(path: Path) -> Iterator[tuple[str, str]]:
    for uid, texts in _read_contexts(path):
        if not (head := head_of(uid)):
            raise InputError(f"{path}: the uid {uid[:80]!r} does not name its tag, as head@answer@offset does")
        yield from ((head, text) for text in texts)


def _spool_contexts(job: tuple[Path, list[tuple[str, str]]]) -> tuple[Part, int]:
    path, contexts = job
    # The questions of one head have much the same contexts, and they stand together.
    distinct = dict.fromkeys(contexts)
    posts = [(head, prose.from_title(text)) for head, text in distinct]
    # The text is the label, so that a context retrieved for several heads has them all.
    keys = [digest(f"context {text}") for _, text in posts]
    labels = make_labels((key, [head]) for key, (head, _) in zip(keys, posts, strict=True))
    return write_part(path, [text for _, text in posts], labels, label=keys), len(contexts) - len(distinct)


def spool_release(release: Path, folder: Path, map_parts: MapParts, tally: Tally) -> Corpus:
    paths = part_paths(folder)
    if corpus := _tagged_corpus(release):
        return Corpus(_spool_tagged(corpus[0], corpus[1], paths, map_parts, tally))
    parts = []
    for path in _contexts_files(release):
        fates = tally.of(f"{path.relative_to(release)}: contexts")
        jobs = zip(paths, batches(_headed_contexts(path), _length), strict=False)
        for part, repeats in map_parts(_spool_contexts, jobs):
            parts.append(part._replace(kinds=[fates]))
            fates += Counter({FATES[REPEATED]: repeats})
    instead = "each context is a post tagged by its question's head" if parts else "no contexts, so it gives no posts"
    tally.notes.append(f"{release} has no qaSentences.tsv{': ' if parts else ' and '}{instead}")
    return Corpus(parts)
