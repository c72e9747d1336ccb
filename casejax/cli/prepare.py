"""`casejax prepare`."""

import argparse
import textwrap
from typing import Any

from casejax.cli.printing import print_json, print_table
from casejax.cli.settings import settings_of
from casejax.data.vocabulary import Vocabulary
from casejax.text.tokens import written_sentences
from casejax.training.plan import plan

_SHOWN = 20
_SENTENCES_A_FILE = 3


def main(arguments: argparse.Namespace) -> None:
    prepared = plan(settings_of(arguments)).prepared
    summary, vocabulary = prepared.summary, prepared.vocabulary
    samples = {file: _sentences(posts, vocabulary) for file, posts in summary.reading.get("samples", {}).items()}
    reading: dict[str, Any] = summary.reading | {"samples": samples}
    mentions = sorted(zip(vocabulary.answers, summary.mentions, strict=True), key=lambda pair: -pair[1])
    commonest = {answer: count for answer, count in mentions[:_SHOWN] if count}
    never = [answer for answer, count in mentions if not count]
    terms = [vocabulary.answers[place] for place in vocabulary.stored.terms]
    if arguments.json:
        facts = {"folder": str(prepared.folder), **reading, "made": summary.made, "commonest_mentions": commonest}
        names = {"candidates": vocabulary.answers, "terms": terms, "never_mentioned": never}
        print_json(facts | names | {"language": vocabulary.stored.language})
        return
    _print_files(reading)
    _print_rows(reading["rows"])
    print(*reading["notes"], "", sep="\n")
    print_table(("made", ""), [(name, f"{count:,}") for name, count in summary.made.items()])
    print()
    print_table(("commonest mentions", ""), [(answer, f"{count:,}") for answer, count in commonest.items()])
    print(f"\n{len(never):,} candidates are in no training post: {_some(never)}")
    if terms:
        print(f"{len(terms):,} are terms that stand out in the language {vocabulary.stored.language!r}: {_some(terms)}")


def _sentences(posts: list[dict[str, Any]], vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """A sentence from each of a few posts, with its tags and mentions. Those that have mentions go first."""
    chosen = []
    for post in posts:
        sentences = [
            {"text": text, "tags": post["tags"], "mentions": _mentions(text, vocabulary)}
            for text in written_sentences(post["text"])
        ]
        chosen.append(max(sentences, key=lambda sentence: (bool(sentence["mentions"]), len(sentence["text"]))))
    return sorted(chosen, key=lambda sentence: not sentence["mentions"])[:_SENTENCES_A_FILE]


def _mentions(text: str, vocabulary: Vocabulary) -> list[str]:
    words = [vocabulary.numbers.get(token, -1) for token in vocabulary.lexicon.tokens(text)]
    return [vocabulary.answers[answer] for answer in vocabulary.answer_of[words] if answer >= 0]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more (--json lists them)" if len(names) > _SHOWN else ""
    return (", ".join(names[:_SHOWN]) or "none") + more


def _print_field(name: str, text: str) -> None:
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    print(textwrap.fill(text, 120, initial_indent=f"  {name:10}", subsequent_indent=" " * 12))


def _print_files(reading: dict[str, Any]) -> None:
    for file in reading["rows"]:
        columns, sentences = reading.get("columns", {}).get(file), reading["samples"].get(file, [])
        if not (columns or sentences):
            continue
        print(file)
        if columns:
            _print_field(
                "used", "; ".join(f"{', '.join(theirs)} as {ours}" for ours, theirs in columns["used"].items())
            )
            _print_field("ignored", _some(columns["ignored"]))
        for sentence in sentences:
            _print_field("sentence", sentence["text"])
            _print_field("", f"tags: {_some(sentence['tags'])}; mentions: {_some(sentence['mentions'])}")
        print()


def _print_rows(outcomes_by_file: dict[str, dict[str, int]]) -> None:
    rows = []
    for file, outcomes in outcomes_by_file.items():
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in outcomes.items() if reason != "kept" and count)
        rows.append((file, reasons, f"{sum(outcomes.values()):,}", f"{outcomes.get('kept', 0):,}"))
    print_table(("file", "skipped", "read", "kept"), rows, left=2)
