"""Python docstrings as a corpus. Source is parsed, never imported."""

import ast
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sysconfig
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from casejax.errors import InputError
from casejax.sources import prose
from casejax.sources.lists import distinct
from casejax.sources.records import Definition, Tally
from casejax.sources.spool import SpooledSource, batches, part_paths, write_posts
from casejax.support.fetching import local_path
from casejax.support.parallel import Map
from casejax.support.remote import locate

type Module = tuple[Path, tuple[str, ...]]
type Docstring = tuple[tuple[str, ...], str, list[str]]  # dotted path, summary, further lines

_NOT_LIBRARY = {"test", "tests", "site-packages", "dist-packages", "idlelib", "lib2to3", "venv", "node_modules"}
_DOCTEST = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*\S.*)*", re.M)
_SECTION = re.compile(r"^.*\n[ \t]*([-=~^])\1{2,}[ \t]*$", re.M)
_CODE_BLOCK = re.compile(r"^( *)(?:\.\. (?:math|code|code-block|plot)::.*|(?!\.\. )(\S.*:):)$(?:\n(?:\1 .*)?$)*", re.M)
_ROLE = re.compile(r"(?::\w+){1,2}:(?=`)|^ *\.\. [\w-]+::", re.M)
_ITEM = re.compile(r"\w+(?: \([^()]*\))?: |:\w[^:]*:|[-*+] ")
_FIELD = re.compile(rf"\*{{0,2}}\w[\w, *]* : |{_ITEM.pattern}")
_SIGNATURE = re.compile(r"[\w.]+\(.*\)(?: *-+> .*)?")
_FIRST_SENTENCE = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) (?=[A-Z])")


def _locate(name: str, root: Path | str) -> tuple[list[Path], tuple[str, ...]]:
    """Where a package or folder is, and the dotted path that leads to it."""
    if name == "stdlib":
        return [Path(sysconfig.get_path("stdlib"))], ()
    path = local_path(locate(root, name))
    if path.is_file():
        return [path], (path.stem,)
    if path.is_dir():
        return [path], (path.resolve().name,) if (path / "__init__.py").exists() else ()
    first, *rest = names = name.split(".")
    spec = None
    if all(part.isidentifier() for part in names):
        # Asking for a dotted name would import its parents, and a frozen module's usual spec has no file.
        spec = importlib.machinery.PathFinder.find_spec(first) or importlib.util.find_spec(first)
    tops = (spec.submodule_search_locations or [spec.origin or "built-in"]) if spec else []
    places = [Path(top, *rest) for top in tops]
    places = [place if place.is_dir() else place.with_suffix(".py") for place in places]
    if not (places := [place for place in places if place.exists()]):
        raise InputError(f"data.docstrings: {name!r} is no folder under {root} and no installed package with source")
    return places, tuple(names)


def find_modules(name: str, root: Path | str) -> list[Module]:
    places, prefix = _locate(name, root)
    modules = [(place, prefix) for place in places if place.is_file()]
    for place in places:
        for folder, folders, files in os.walk(place):
            folders[:] = [each for each in folders if each not in _NOT_LIBRARY and not each.startswith((".", "__py"))]
            for path in (Path(folder, file) for file in files if file.endswith(".py")):
                if path.is_file():
                    modules.append((path, prefix + path.relative_to(place).with_suffix("").parts))
    return sorted((path, names[:-1] if names[-1] == "__init__" else names) for path, names in modules)


def _paragraphs(docstring: str) -> list[str]:
    text = _SECTION.sub("", _DOCTEST.sub("", docstring.encode(errors="ignore").decode()))
    text = _ROLE.sub("", _CODE_BLOCK.sub(lambda block: f"{block[1]}{block[2] or ''}\n", text))
    paragraphs: list[list[str]] = [[]]
    depth = 0
    for line in text.split("\n"):
        words = line.lstrip()
        # A new indentation starts a parameter's description, unless it continues a list item.
        continues = paragraphs[-1] and _ITEM.match(paragraphs[-1][0]) and len(line) - len(words) > depth
        if not words or _FIELD.match(words) or (len(line) - len(words) != depth and not continues):
            paragraphs.append([])
        depth = len(line) - len(words)
        if words and not _SIGNATURE.fullmatch(words):
            paragraphs[-1].append(words)
    lines = (prose.from_markdown(" ".join(lines)).replace("`", "") for lines in paragraphs if lines)
    return [line for line in lines if any(map(str.isalpha, line))]


def _walk(node: ast.AST, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        names = (*names, node.name)
    documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    if isinstance(node, documented) and (docstring := ast.get_docstring(node)):
        yield names, docstring
    for field in ("body", "orelse", "handlers", "finalbody"):
        for child in getattr(node, field, ()):
            yield from _walk(child, names)


def _read_modules(modules: list[Module]) -> tuple[list[Docstring], Counter[str]]:
    docstrings: list[Docstring] = []
    outcomes: Counter[str] = Counter()
    for path, prefix in modules:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = list(_walk(ast.parse(path.read_bytes()), prefix))
        except SyntaxError, ValueError, RecursionError, MemoryError, OSError:
            outcomes["not readable as Python"] += 1
            continue
        outcomes["kept"] += 1
        for names, docstring in found:
            first, *rest = _paragraphs(docstring) or [""]
            summary, *more = _FIRST_SENTENCE.split(first, maxsplit=1)
            docstrings.append((names or (path.parent.name,), summary, more + rest))
    return docstrings, outcomes


def _without(summaries: set[str], line: str) -> str:
    return " ".join(sentence for sentence in _FIRST_SENTENCE.split(line) if sentence not in summaries)


def spool_docstrings(
    names: tuple[str, ...], root: Path | str, folder: Path, map_parts: Map, tally: Tally
) -> SpooledSource:
    modules = dict(itertools.chain.from_iterable(find_modules(name, root) for name in names))
    files, report, summary_report = (tally.of(f"docstrings: {kind}") for kind in ("files", "posts", "summaries"))
    docstrings: list[Docstring] = []
    for found, counts in map_parts(_read_modules, batches(modules.items(), lambda module: module[0].stat().st_size)):
        docstrings += found
        files.outcomes += counts
    summary_report.outcomes += Counter(empty=sum(not summary for _, summary, _ in docstrings))
    definitions = distinct(
        (Definition(path[-1], summary) for path, summary, _ in docstrings if summary), summary_report.outcomes
    )

    # A summary may become a test question, so it is no post's text, wherever it recurs.
    summaries = {definition.text for definition in definitions}
    posts = []
    for path, _, lines in docstrings:
        text = "\n".join(filter(None, (_without(summaries, line) for line in lines)))
        posts.append((".".join(path), tuple(dict.fromkeys(reversed(path))), text))
    lists = zip(part_paths(folder), batches(posts, lambda post: len(post[2])), strict=False)
    return SpooledSource([write_posts(path, batch)._replace(reports=[report]) for path, batch in lists], definitions)
