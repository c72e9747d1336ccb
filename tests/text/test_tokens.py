import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casejax import InputError
from casejax.text.blank import split_at_blank
from casejax.text.tokens import slug, tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("C++, C# and .NET.", "c++ , c# and .net ."),
        ("node.js or php-5.6?", "node.js or php-5.6 ?"),
        ("visual-c++-2005 c#-4.0 c++11", "visual-c++-2005 c#-4.0 c++11"),
        ("Python’s “Kölsch™”", "python s kölsch"),
        (unicodedata.normalize("NFD", "Bière"), "bière"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("wait...then a+b", "wait . . . then a b"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.text("abAB1é+#.-_ ,'(\n"))
def test_tokens_keep_every_letter_in_order_and_hold_no_space(text):
    tokens = tokenize(text)
    assert [*filter(str.isalnum, "".join(tokens))] == [*filter(str.isalnum, text.lower())]
    assert all(token.split() == [token] for token in tokens)


@given(st.text(), st.text())
def test_a_space_separates_what_is_on_either_side(left, right):
    assert tokenize(f"{left} {right}") == tokenize(left) + tokenize(right)


def test_a_name_has_one_slug():
    assert {slug(name) for name in ("Ruby on Rails", "ruby-on-rails", " RUBY  on rails ")} == {"ruby-on-rails"}


@pytest.mark.parametrize("blank", ["___", "______", "_blank_", "@placeholder", "[MASK]", "<mask>"])
def test_each_way_to_write_a_blank(blank):
    assert split_at_blank(f"__init__ strip_blank_lines .{blank} end") == ("__init__ strip_blank_lines .", " end")


@pytest.mark.parametrize(("text", "cause"), [("none here", "no blank"), ("___ and [MASK]", "2 blanks")])
def test_exactly_one_blank(text, cause):
    with pytest.raises(InputError, match=cause):
        split_at_blank(text)
