"""The QUASAR-S release as it unpacks: its tagged corpus, and the contexts retrieved for each question."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from casejax.errors import InputError
from casejax.sources import prose
from casejax.sources.files import find_file, plain_name, read_lines
from casejax.sources.records import Tally
from casejax.sources.spool import SpooledPart, SpooledSource, batches, make_tag_lists, part_paths, write_part
from casejax.sources.tags import split_tags
from casejax.support.parallel import Map

_SENTENCES, _THREAD_TAGS = "qaSentences.tsv", "tagsByThread.tsv"
_THREAD = re.compile(r"\d{1,17}")
_SENTENCE_ID = re.compile(r"(?P<post>(?P<thread>\d{1,17})(?:[qa]\d*)?(?:c\d+)?)(?:s\d+)?")
# Keeps these keys apart from those of a dump read in the same run.
_FIRST_TAG_KEY = 1 << 62


class _Contexts(msgspec.Struct):
    uid: str
    contexts: list[tuple[float, str]]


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
    path = find_file(Path(folder, "contexts", kind), f"{split}_contexts.json")
    if path is None:
        raise InputError(f"{folder}: has no contexts/{kind}/{split}_contexts.json.gz")
    return _read_contexts(path)


def _find_below(folder: Path, patterns: list[str], name: str) -> Path | None:
    """The one file of this name, plain or compressed, in the first of the places that has any."""
    any_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in name)
    for pattern in patterns:
        found = sorted(path for path in folder.glob(f"{pattern}{any_case}*") if plain_name(path).name == name.lower())
        if len({path.parent for path in found}) > 1:
            raise InputError(f"data.quasar: found {found[0]} and {found[-1]}: name one in data.quasar_sentences")
        if found:
            return found[0]
    return None


def find_sentences(release: Path) -> Path | None:
    """The corpus is a separate download, which may be unpacked inside the release or beside it."""
    inside = _find_below(release, ["", "*/", "*/*/"], _SENTENCES)
    return inside or _find_below(release.resolve().parent, ["", "*/"], _SENTENCES)


def is_thread_tags(path: Path) -> bool:
    return plain_name(path).name == _THREAD_TAGS.lower()


def find_thread_tags(sentences: Path) -> Path | None:
    return find_file(sentences.parent, _THREAD_TAGS)


def no_corpus(release: Path) -> InputError:
    return InputError(
        f"data.quasar: there is no {_SENTENCES} in {release} or beside it. The release holds no corpus, and its "
        'contexts give away answers, so they are not trained on. Download the "SO Scrape" from '
        "curtis.ml.cmu.edu/gnat/software and unpack it there, or name its file in data.quasar_sentences"
    )


class _Sentence(NamedTuple):
    thread: int
    post: str
    tags: str
    text: str
    line: int


def _sentences(path: Path, outcomes: Counter[str]) -> Iterator[_Sentence]:
    for number, line in enumerate(read_lines(path), 1):
        fields = line.split("\t", 3)
        if fields[0].strip().lower() != "sent":
            outcomes["not a sentence" if line.strip() else "empty"] += 1
        elif len(fields) < 4:
            outcomes["fewer than four fields"] += 1
        elif match := _SENTENCE_ID.fullmatch(fields[1].strip()):
            outcomes["kept"] += 1
            yield _Sentence(int(match["thread"]), match["post"], fields[2], fields[3], number)
        else:
            raise InputError(f"{path}, line {number}: the id {fields[1][:40]!r} is not like 12s0, 12q12s0 or 12a34c5s0")
    if not outcomes["kept"]:
        raise InputError(f"{path}: has no sentences: each needs 'sent', an id, the tags and the text, between tabs")


def _thread_tags(path: Path, outcomes: Counter[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    for number, line in enumerate(read_lines(path), 1):
        thread, _, tag = (field.strip() for field in line.partition("\t"))
        if not line.strip():
            outcomes["empty"] += 1
        elif not _THREAD.fullmatch(thread) and number == 1:
            outcomes["header"] += 1
        elif not _THREAD.fullmatch(thread) or "\t" in tag:
            raise InputError(f"{path}, line {number}: needs a thread's number, a tab and one tag")
        elif not tag:
            outcomes["empty tag"] += 1
        else:
            outcomes["kept"] += 1
            yield _FIRST_TAG_KEY + int(thread), split_tags(tag, f"{path}, line {number}")
    if not outcomes["kept"]:
        raise InputError(f"{path}: has no tags: copy or download it again, or remove it")


def _posts(sentences: Iterator[_Sentence]) -> Iterator[_Sentence]:
    """Joins the sentences of each question, answer or comment. A very long one comes in several pieces."""
    for _, group in itertools.groupby(sentences, lambda sentence: (sentence.post, sentence.tags)):
        for piece in batches(group, lambda sentence: len(sentence.text)):
            yield piece[0]._replace(text="".join(sentence.text for sentence in piece))


def _spool_posts(job: tuple[Path, list[_Sentence], str]) -> SpooledPart:
    path, posts, name = job
    texts = ["\n".join(filter(None, map(prose.from_title, post.text.split("\n")))) for post in posts]
    lines = {(post.thread, post.tags): post.line for post in posts}
    tag_lists = make_tag_lists(
        (_FIRST_TAG_KEY + thread, split_tags(tags.strip(), f"{name}, line {line}", by_space=True))
        for (thread, tags), line in lines.items()
    )
    threads = [post.thread for post in posts]
    ids, tag_keys = [post.post for post in posts], [_FIRST_TAG_KEY + thread for thread in threads]
    return write_part(path, texts, ids, tag_lists, thread=threads, tag_key=tag_keys)


def spool_corpus(sentences: Path, tags: Path | None, folder: Path, map_parts: Map, tally: Tally) -> SpooledSource:
    """A thread has the tags that its sentences list, and any more that the file of `tags` gives it."""
    pairs = batches(_thread_tags(tags, tally.of(tags.name).outcomes), lambda _: 0) if tags else ()
    tag_lists = [make_tag_lists(batch) for batch in pairs]
    posts = _posts(_sentences(sentences, tally.of(sentences.name).outcomes))
    jobs = zip(part_paths(folder), batches(posts, lambda post: len(post.text)), itertools.repeat(str(sentences)))
    reports = [tally.of(f"{sentences.name}: posts")]
    parts = [part._replace(reports=reports) for part in map_parts(_spool_posts, jobs)]
    return SpooledSource(parts, tag_lists=tag_lists)
