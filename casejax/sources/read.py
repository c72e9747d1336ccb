"""Reads everything that a `[data]` section names."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.sources import docstrings, dump, lists, posts, quasar, site
from casejax.sources.choose import choose_posts
from casejax.sources.columns import ColumnMapping
from casejax.sources.download import discard_damaged
from casejax.sources.files import find_file
from casejax.sources.questions import read_questions, split_files
from casejax.sources.records import SPLITS, FileReport, Material, Question, Tally
from casejax.sources.spool import SpooledSource
from casejax.sources.threads import join_threads
from casejax.support.fetching import local_path
from casejax.support.parallel import Map
from casejax.support.remote import locate


def _path(
    data: DataConfig, key: str, name: str, folder: bool = False, beside: Callable[[Path], bool] | None = None
) -> Path:
    location = locate(data.root, name)
    path = local_path(location, beside)
    if not path.exists():
        raise InputError(
            f"data.{key}: {location} does not exist (paths are relative to data.root, {locate(data.root)})"
        )
    if path.is_dir() != folder:
        raise InputError(f"data.{key}: {location} must be a {'folder' if folder else 'file'}")
    return path


def _release(data: DataConfig) -> Path | None:
    return _path(data, "quasar", data.quasar, folder=True) if data.quasar else None


def _quasar_corpus(data: DataConfig) -> tuple[Path | None, Path | None]:
    """The file of sentences, and the optional file of their threads' tags."""
    release = _release(data)
    if data.quasar_sentences:
        beside = None if data.quasar_tags else quasar.is_thread_tags
        sentences: Path | None = _path(data, "quasar_sentences", data.quasar_sentences, beside=beside)
    else:
        sentences = quasar.find_sentences(release) if release else None
    if sentences is None:
        if release and not (data.site or data.posts or data.docstrings):
            raise quasar.no_corpus(release)
        if data.quasar_tags:
            raise InputError("data.quasar_tags: there are no sentences to tag: name them in data.quasar_sentences")
        return None, None
    if data.quasar_tags:
        return sentences, _path(data, "quasar_tags", data.quasar_tags)
    return sentences, quasar.find_thread_tags(sentences)


def _dump_files(data: DataConfig) -> dict[str, site.DumpFile]:
    if data.site_date and not data.site:
        raise InputError("data.site_date picks a dump to download: name its site in data.site")
    return site.find_dump_files(data.site, data.root, data.site_url, data.site_date) if data.site else {}


def _question_files(data: DataConfig) -> dict[str, Path]:
    if data.questions:
        return split_files(_path(data, "questions", data.questions, folder=True))
    return split_files(release) if (release := _release(data)) else {}


def _candidates_file(data: DataConfig) -> Path | None:
    if data.candidates:
        return _path(data, "candidates", data.candidates)
    return find_file(release, "candidates.txt") if (release := _release(data)) else None


def input_files(data: DataConfig) -> list[Path]:
    """Every local file that the material depends on. URLs, and a site given by name, are downloaded first."""
    if not (data.site or data.posts or data.docstrings or data.quasar or data.quasar_sentences):
        raise InputError("no corpus is named: set data.site, data.posts, data.docstrings or data.quasar")
    named = {"posts": data.posts, "counts": data.counts, "definitions": [data.definitions], "synonyms": [data.synonyms]}
    files = [_path(data, key, name) for key, names in named.items() for name in names if name]
    files += filter(None, [_candidates_file(data), *_question_files(data).values()])
    files += [path for name in data.docstrings for path, _ in docstrings.find_modules(name, data.root)]
    files += filter(None, _quasar_corpus(data))
    if release := _release(data):
        files += sorted(release.glob("contexts/*/*.[jJ][sS][oO][nN]*"))
    files += [file.path for file in _dump_files(data).values()]
    return list(dict.fromkeys(files))


def _spool_site(data: DataConfig, folder: Path, map_parts: Map, tally: Tally) -> SpooledSource:
    """Damage inside an archive shows only as it is read. A download that has some is fetched again, once."""
    dump_files, attempt = _dump_files(data), Tally()
    try:
        source = dump.spool_dump(dump_files, folder, map_parts, attempt)
    except InputError:
        if not discard_damaged({file.path for file in dump_files.values()}):
            raise
        return dump.spool_dump(_dump_files(data), folder.with_name("site-again"), map_parts, tally)
    tally.files |= attempt.files
    tally.notes += attempt.notes
    return source


def _spool_sources(
    data: DataConfig, columns: ColumnMapping, spool: Path, map_parts: Map, tally: Tally
) -> Iterator[SpooledSource]:
    tables = [
        posts.spool_table(_path(data, "posts", name), columns, spool / f"posts-{number}", map_parts, tally.of(name))
        for number, name in enumerate(data.posts)
    ]
    columns.check_all_used()
    yield join_threads(tables, tally.notes)
    if data.site:
        yield _spool_site(data, spool / "site", map_parts, tally)
    sentences, thread_tags = _quasar_corpus(data)
    if sentences:
        yield quasar.spool_corpus(sentences, thread_tags, spool / "quasar", map_parts, tally)
    if data.docstrings:
        yield docstrings.spool_docstrings(data.docstrings, data.root, spool / "docstrings", map_parts, tally)


def _read_splits(data: DataConfig, columns: ColumnMapping, tally: Tally) -> dict[str, list[Question]]:
    files = _question_files(data)
    questions: dict[str, list[Question]] = {split: [] for split in SPLITS if files}
    for split, path in files.items():
        questions[split] = list(read_questions(path, columns, report=tally.of(path.name)))
        tally.of(path.name).outcomes["kept"] += len(questions[split])
    return questions


def read_material(
    data: DataConfig, spool: Path, map_parts: Map = map, older_columns: Mapping[str, str] = {}
) -> Material:
    """Reads all inputs, writing the posts under `spool`. `map_parts` is an ordered map that may run in parallel.

    `older_columns` is the mapping of a run that is being updated, which applies wherever it fits.
    """
    input_files(data)
    if data.top_threads is not None and data.top_threads < 1:
        raise InputError(f"data.top_threads is {data.top_threads}: give 1 or more, or leave it out to keep all threads")
    tally, columns = Tally(), ColumnMapping(data.columns, optional=older_columns)

    def table(key: str, name: str) -> tuple[Path, dict[str, str], FileReport]:
        return _path(data, key, name), columns, tally.of(name)

    # The small files come first, so that a mistake in one shows before hours are spent on the corpus.
    questions = _read_splits(data, columns, tally)
    listed = _candidates_file(data)
    candidates = lists.read_candidates(listed, tally.of(data.candidates or listed.name)) if listed else None
    definitions = lists.read_definitions(*table("definitions", data.definitions)) if data.definitions else []
    synonyms = lists.read_synonyms(*table("synonyms", data.synonyms)) if data.synonyms else {}
    counts = [lists.read_counts(*table("counts", name)) for name in data.counts]

    before = set(tally.rows)
    tally.notes += [f"{file} has no usable rows" for file, outcomes in tally.rows.items() if not outcomes.get("kept")]
    sources = list(_spool_sources(data, columns, spool, map_parts, tally))
    paths, tags = choose_posts(sources, data.top_threads)
    if not paths:
        told = [f"{file}: {outcomes or 'no rows'}" for file, outcomes in tally.rows.items() if file not in before]
        raise InputError(f"the corpus is empty: no post has any text ({'; '.join(told)})")
    for source in sources:
        tags.update(dict.fromkeys(source.tags, 0))
        definitions += source.definitions
    return Material(paths, tags, definitions, questions, candidates, synonyms, counts, tally)
