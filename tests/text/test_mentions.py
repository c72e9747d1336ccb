import pytest
from hypothesis import given
from hypothesis import strategies as st

from casejax.text.mentions import Lexicon, build_lexicon

LEXICON = build_lexicon(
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
