"""The corpus's own terms, as answers."""

import numpy as np
import pytest

import casejax
from casejax.config import DataConfig
from casejax.data.prepared import prepare
from casejax.data.rows import with_files
from casejax.data.splits import hash_fraction
from casejax.text.language import everyday_words, likeliest_language
from casejax.text.mentions import Lexicon
from casejax.text.terms import find_terms
from casejax.text.usage import Usage
from tests import pub


def prepared_from(posts, **data):
    return prepare(DataConfig(**with_files({"posts": posts, **data})))


@pytest.fixture(scope="module")
def prepared():
    return prepared_from(list(pub.posts()))


def test_names_and_phrases_are_terms_as_usually_spelt_and_verbs_adverbs_and_fragments_are_not(prepared):
    vocabulary = prepared.vocabulary
    terms = {vocabulary.answers[place] for place in vocabulary.stored.terms}
    assert terms >= {*pub.GRAINS.values(), *pub.ORIGINS.values(), "Pale Ale", "cider"}
    assert terms & {*pub.GRAINS, *pub.ADVERBS, *pub.VERBS, "doesn", "matter"} == set()
    assert vocabulary.answer("pale ales") == vocabulary.answer("Pale Ale")


def test_a_word_that_is_only_part_of_a_name_is_no_term():
    more = [{"text": f"In {n} it came out of Sierra Nevada.", "tags": ["stout"]} for n in range(9)]
    more += [{"text": f"It is {n} in the Upper Loire Gorge, by the Loire.", "tags": ["stout"]} for n in range(9)]
    answers = prepared_from([*pub.posts(), *more]).vocabulary.answers
    assert "Loire" in answers
    assert "Sierra Nevada" in answers and "Sierra" not in answers


@pytest.mark.parametrize("address", ["John.Smith@ACME.COM", "HTTPS://ACME.COM/Help", "WWW.ACME.COM"])
def test_an_address_in_capitals_is_no_term(address):
    posts = [f"Please write to {address} about the Kvass {n}." for n in range(4)]
    terms = find_terms(Usage(posts, "en"), Lexicon({}), "en", 99)
    assert terms == ["Kvass"]


@pytest.mark.parametrize(
    "junk", [r"$\frac{xy_1}{zq}$", "$$\n\\begin{bmatrix} zq \\end{bmatrix}\n$$", r"$ \rangle $", "etc.", "et al."]
)
def test_formulas_and_shorthand_hold_no_term(junk):
    posts = [f"It is {junk} for the Kvass {n}." for n in range(4)]
    assert set(Usage(posts, "en").uses) == {("kvass",)}


@pytest.mark.parametrize(
    "text", ["Pay $5 for the Kvass or $10.", "Set $a for the Kvass=$b.", "Pay 5$ for the Kvass or 9$."]
)
def test_words_between_prices_or_variables_are_no_formula(text):
    assert Usage([text], "en").uses["kvass",] == 1


def test_an_ordinary_adjective_is_no_term_but_a_key_one_and_a_noun_in_its_place_are():
    uses = {"actual": 4, "coffee": 4, "malted": 40}
    posts = [f"It is of the {word} grain{n}." for word, count in uses.items() for n in range(count)]
    posts += ["It is of the stout type."] * 40 + ["We can go and see, so they say."] * 1000
    terms = find_terms(Usage(posts, "en"), Lexicon({"stout": "stout"}), "en", 99)
    assert {"actual", "coffee", "malted"}.intersection(terms) == {"coffee", "malted"}


def test_in_enough_text_a_phrase_needs_no_capitals(monkeypatch):
    posts = [{**post, "text": post["text"].lower()} for post in pub.posts()]
    assert prepared_from(posts).vocabulary.answer("pale ale") < 0
    monkeypatch.setattr("casejax.text.terms._ENOUGH_WORDS", 100)
    assert "pale ale" in prepared_from(posts, terms=999).vocabulary.answers


def test_one_setting_gives_tags_only_and_so_do_candidates():
    assert prepared_from(list(pub.posts()), terms=0).vocabulary.answers == sorted(pub.GRAINS)
    assert prepared_from(list(pub.posts()), candidates=["rye", "stout"]).vocabulary.answers == ["rye", "stout"]


def test_a_phrase_is_also_learnt_word_by_word_and_no_other_cloze_twice(prepared):
    mentions = dict(zip(prepared.vocabulary.answers, prepared.summary.mentions, strict=True))
    tokens, blanks, numbers = prepared.clozes.tokens, prepared.clozes.blanks, prepared.vocabulary.numbers
    after_pale = (tokens[blanks - 1] == numbers["pale"]) & (tokens[blanks] == numbers["ale"])
    assert after_pale.sum() == mentions["Pale Ale"] > 50
    assert numbers["pale"] not in prepared.post_sentences()[0].items, "the baselines read each sentence once"

    posts = [{"text": f"The {n}th stout and the Pale Ale.", "tags": ["stout", "ale"]} for n in range(20)]
    alone = prepared_from(posts)
    mentions = dict(zip(alone.vocabulary.answers, alone.summary.mentions, strict=True))
    assert mentions["stout"] == mentions["Pale Ale"] == mentions["ale"] > 10


def test_held_out_posts_add_no_term():
    held_out = [number for number in range(1, 200) if hash_fraction(str(number)) < 0.1]
    more = [{"id": n, "text": f"We had {n} of the kvass.", "tags": ["stout"]} for n in held_out]
    assert prepared_from([*pub.posts(), *more]).vocabulary.answer("kvass") < 0
    assert prepared_from([*pub.posts(), *({**post, "id": None} for post in more)]).vocabulary.answer("kvass") >= 0


@pytest.mark.parametrize(
    ("text", "language", "function_word"),
    [
        ("Das Bier wird aus Gerste gebraut und ist nicht so bitter wie der Hopfen.", "de", "und"),
        ("Это пиво варят из ячменя, и оно не такое горькое.", "ru", "это"),
        ("The beer is brewed from barley, and it doesn't keep.", "en", "t"),
        ("Η γεύση της μπύρας δεν είναι τόσο πικρή.", "el", "της"),
        ("", "en", "the"),
    ],
)
def test_the_language_is_told_from_the_text(text, language, function_word):
    assert likeliest_language([text]) == language
    assert function_word in everyday_words(language)[:150]


def test_an_unknown_language_is_refused():
    with pytest.raises(casejax.InputError, match=r"data\.language is 'english'; the languages are .*en"):
        prepared_from(list(pub.posts()), language="english")


def test_few_questions_are_read_as_posts():
    question = {"question": "A stout is made of ___.", "answer": "barley", "tags": "stout"}
    prepared = prepared_from(list(pub.posts()), questions={"train": [question]})
    assert prepared.size("questions") == 1
    assert not prepared.vocabulary.stored.has_questions and not np.any(prepared.clozes.kinds)


def test_posts_with_no_tags_teach_their_terms_and_eval_scores_tags_and_terms_apart(command):
    posts = [{"id": post["id"], "text": post["text"]} for post in pub.posts()]
    model = {"units": 8, "word_size": 8, "readout": 16, "vectors": "none", "without": ["spelling*", "*2 in posts"]}
    untagged = casejax.train({"data": {"posts": posts}, "model": model}, verbose=False)
    assert untagged.fill("A weizen is brewed from the ___.")[0].answer == "wheat"

    tagged = casejax.train(pub.settings(), verbose=False)
    asked = [{"question": "___", "answer": answer, "tags": "stout"} for answer in ("stout", "barley", "rye", "mead")]
    scores = tagged.evaluate(asked)["by_answer"]
    assert [scores[key]["questions"] for key in ("tags", "tags_as_shortlist", "terms")] == [1, 1, 3]
    assert scores["tags_as_shortlist"]["accuracy"] == 1
    assert "among tags alone" in command("eval", tagged.run.path)


def test_all_of_many_small_files_are_searched_for_terms():
    days = [[{"text": "Hello."}, {"text": f"We had {day} of the Kvass."}] for day in range(6)]
    assert prepared_from([*days, *([post] for post in pub.posts(20))]).vocabulary.answer("kvass") >= 0
