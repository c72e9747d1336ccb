"""Reads everything that a `[data]` section names."""

from collections import Counter
from pathlib import Path

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.sources import docstrings, lists, posts
from casejax.sources.choose import choose_posts
from casejax.sources.questions import SPLITS, read_questions, split_files
from casejax.sources.records import Definition, Material, Question, Tally
from casejax.sources.spool import MapParts, Part


def _root(data: DataConfig) -> Path:
    return Path(data.root).expanduser()


def _path(data: DataConfig, key: str, name: str, folder: bool = False) -> Path:
    path = _root(data) / Path(name).expanduser()
    if not path.exists():
        raise InputError(f"data.{key}: {path} does not exist (paths are relative to data.root, {_root(data)})")
    if path.is_dir() != folder:
        raise InputError(f"data.{key}: {path} must be a {'folder' if folder else 'file'}")
    return path


def _question_files(data: DataConfig) -> dict[str, Path]:
    if data.questions:
        return split_files(_path(data, "questions", data.questions, folder=True))
    return {}


def _candidates_file(data: DataConfig) -> Path | None:
    if data.candidates:
        return _path(data, "candidates", data.candidates)
    return None


def input_files(data: DataConfig) -> list[Path]:
    """Every local file that the material depends on. A site given by name is downloaded first."""
    if not (data.site or data.posts or data.docstrings or data.quasar):
        raise InputError("no corpus is named: set data.site, data.posts, data.docstrings or data.quasar")
    named = {"posts": data.posts, "counts": data.counts, "definitions": [data.definitions], "synonyms": [data.synonyms]}
    files = [_path(data, key, name) for key, names in named.items() for name in names if name]
    files += filter(None, [_candidates_file(data), *_question_files(data).values()])
    files += [path for name in data.docstrings for path, _ in docstrings.find_modules(name, _root(data))]
    return list(dict.fromkeys(files))


def _spool_corpus(
    data: DataConfig, spool: Path, map_parts: MapParts, tally: Tally
) -> tuple[list[Part], list[Definition], list[str]]:
    parts: list[Part] = []
    definitions: list[Definition] = []
    tags: list[str] = []
    for number, name in enumerate(data.posts):
        path = _path(data, "posts", name)
        parts += posts.spool_table(path, data.columns, spool / f"posts-{number}", map_parts, tally.of(name))
    if data.docstrings:
        found = docstrings.spool_docstrings(data.docstrings, _root(data), spool / "docstrings", map_parts, tally)
        parts += found[0]
        definitions += found[1]
    return parts, definitions, tags


def _read_splits(data: DataConfig, tally: Tally) -> dict[str, list[Question]]:
    files = _question_files(data)
    questions: dict[str, list[Question]] = {split: [] for split in SPLITS if files}
    for split, path in files.items():
        questions[split] = list(read_questions(path, data.columns, fates=tally.of(path.name)))
        tally.of(path.name)["kept"] += len(questions[split])
    return questions


def read_material(data: DataConfig, spool: Path, map_parts: MapParts = map) -> Material:
    """Reads all inputs, with the posts written under `spool`. `map_parts` is an ordered map that may run in parallel."""
    input_files(data)
    if data.top_threads is not None and data.top_threads < 1:
        raise InputError(f"data.top_threads is {data.top_threads}: give 1 or more, or leave it out to keep all threads")
    tally = Tally()

    def table(key: str, name: str) -> tuple[Path, dict[str, str], Counter[str]]:
        return _path(data, key, name), data.columns, tally.of(name)

    # The small files come first, so that a mistake in one shows before hours are spent on the corpus.
    questions = _read_splits(data, tally)
    listed = _candidates_file(data)
    candidates = lists.read_candidates(listed, tally.of(data.candidates or listed.name)) if listed else None
    definitions = lists.read_definitions(*table("definitions", data.definitions)) if data.definitions else []
    synonyms = lists.read_synonyms(*table("synonyms", data.synonyms)) if data.synonyms else {}
    counts = [lists.read_counts(*table("counts", name)) for name in data.counts]

    before = set(tally.rows)
    parts, more_definitions, known_tags = _spool_corpus(data, spool, map_parts, tally)
    paths, tags = choose_posts(parts, data.top_threads)
    if not paths:
        told = [f"{file}: {dict(fates) or 'no rows'}" for file, fates in tally.rows.items() if file not in before]
        raise InputError(f"the corpus is empty: no post has any text ({'; '.join(told)})")
    tags.update(dict.fromkeys(known_tags, 0))
    return Material(paths, tags, definitions + more_definitions, questions, candidates, synonyms, counts, tally)
