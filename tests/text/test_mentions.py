import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casejax.data.entities import Entities
from casejax.data.vocabulary import Vocabulary
from casejax.data.words import choose_words
from casejax.text.language import everyday_words
from casejax.text.mentions import Lexicon, build_lexicon
from casejax.text.tokens import FIRST_RULES

EVERYDAY = frozenset(everyday_words("en"))
LEXICON = build_lexicon(
    everyday=EVERYDAY,
    candidates=[
        "ruby",
        "ruby-on-rails",
        "sensors",
        "wifi",
        "for-loop",
        "js",
        "news",
        "axes",
        "axis",
        "e-mail",
        "em-ail",
    ],
    tags=["javascript", "set-up", "google-maps"],
    synonyms={"for": "for-loop", "js": "javascript", "rails": "ruby-on-rails"},
)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Ruby on Rails or Ruby on Linux", "ruby-on-rails or ruby on linux"),
        ("Ruby, on Rails", "ruby on ruby-on-rails"),
        ("a sensor with Wi-Fi", "a sensors with wifi"),
        ("for a for loop", "for a for-loop"),
        ("JS", "js"),
        ("set up new Google Maps", "set up new google-maps"),
        ("email", "email"),
    ],
)
def test_mentions(text, tokens):
    assert LEXICON.tokens(text) == tokens.split()


def test_a_tag_is_found_however_it_is_spelt():
    assert [LEXICON.entity(tag) for tag in ("Ruby on Rails", "rails", "Wi-Fi", "Never Seen")] == [
        *("ruby-on-rails", "ruby-on-rails", "wifi", "never-seen")
    ]


WORDS = st.lists(st.sampled_from("abc"), max_size=12)


@given(st.lists(WORDS.filter(bool), max_size=6), WORDS)
def test_the_longest_run_wins_from_left_to_right(names, words):
    spellings = {"-".join(name): "+".join(name) for name in names}
    expected, rest = [], words
    while rest:
        length = max((n for n in range(1, len(rest) + 1) if rest[:n] in names), default=1)
        expected, rest = [*expected, "+".join(rest[:length])], rest[length:]
    assert Lexicon(spellings).tokens(" ".join(words)) == expected


NAMES = [
    "python",
    "c",
    "c#",
    "node.js",
    "vuejs",
    "istanbul",
    "ışık",
    "http",
    "ruby-on-rails",
    "python-3.x",
    "up",
    ".net",
]
SPELLINGS = build_lexicon(NAMES, ["python-requests", "www.example.org"], {}, EVERYDAY).spellings


@pytest.mark.parametrize(
    ("text", "newest", "first"),
    [
        ("Python-based C#-based C-like", "python based c# based c like", "python-based c#-based c-like"),
        ("a Python-Skript", "a python skript", "a python-skript"),
        (
            "Ruby on Rails-based non-Python-3.x",
            "ruby-on-rails based non python-3.x",
            "ruby on rails-based non-python-3.x",
        ),
        ("İstanbul", "istanbul", "i\u0307stanbul"),
        ("See http://x.org/python/a, or (www.x.io/c).", "see or .", "see http : x.org python a or www.x.io c ."),
        ("github.com/python/c or python@x.org", "or", "github.com python c or python x.org"),
    ],
)
def test_what_the_newest_rules_changed(text, newest, first):
    assert Lexicon(SPELLINGS, everyday=EVERYDAY).tokens(text) == newest.split()
    assert Lexicon(SPELLINGS, FIRST_RULES).tokens(text) == first.split()


@pytest.mark.parametrize(
    "text",
    [
        "python-requests is python-3.x on ruby-on-rails .",
        "C-section Follow-up E-mail",
        "an unknown python-magic or llvm-c entity",
        "net www.example.org",
    ],
)
def test_entities_and_ordinary_words_stay_whole(text):
    assert Lexicon(SPELLINGS, everyday=EVERYDAY).tokens(text) == text.lower().split()


def test_other_spellings_of_a_name():
    assert Lexicon(SPELLINGS, everyday=EVERYDAY).tokens("NodeJS, Node JS, Vue.js, Işık, IŞIK") == [
        "node.js",
        "node.js",
        "vuejs",
        "ışık",
        "ışık",
    ]


def test_a_saved_vocabulary_keeps_its_rules(tmp_path):
    entities = Entities(Lexicon({"python": "python"}), {"python": "python"}, set(), "en", frozenset(), {})
    Vocabulary(choose_words(Counter(), entities, 10, has_questions=False, tag_slots=5)).save(tmp_path / "new.json")
    saved = json.loads((tmp_path / "new.json").read_text())
    del saved["rules"]
    (tmp_path / "old.json").write_text(json.dumps(saved))
    assert Vocabulary.load(tmp_path / "new.json").lexicon.tokens("Python-based") == ["python", "based"]
    assert Vocabulary.load(tmp_path / "old.json").lexicon.tokens("Python-based") == ["python-based"]
