import json

import pytest

from casejax.errors import InputError
from casejax.pretrained.splitter import ByteSplitter, Splitter
from casejax.pretrained.tokenizer_file import write_tokenizer


@pytest.mark.parametrize("splitter", [Splitter, ByteSplitter])
@pytest.mark.parametrize("model", [{"type": "Unigram", "vocab": [["<mask>", 0]]}, {"vocab": {"a": 0}}, None])
def test_a_tokenizer_of_another_family(tmp_path, splitter, model):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model}))
    with pytest.raises(InputError, match=f"not a {splitter.kind} tokenizer"):
        splitter(tmp_path / "tokenizer.json")


def test_robertas_marks(make_modernbert, byte_pieces):
    path = make_modernbert() / "tokenizer.json"
    names = {"[CLS]": "<s>", "[SEP]": "</s>", "[MASK]": "<mask>", "[UNK]": "<unk>"}
    for bert, roberta in names.items():
        path.write_text(path.read_text().replace(bert, roberta))
    found = ByteSplitter(path)
    assert [found.opening, found.closing, found.mask, found.unknown] == [*map(byte_pieces.index, names)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("python", [["Ġpython", "ĠPython"]]),
        ("javascript", [["ĠJavaScript"]]),
        ("sql-web", [["ĠSQL"], ["Ġweb"]]),
        ("zq", [["Ġ z q", "Ġ Z q", "Ġ Z Q"]]),
    ],
)
def test_a_name_is_spelt_in_the_casings_that_take_fewest_pieces(make_modernbert, byte_pieces, name, expected):
    words = ByteSplitter(make_modernbert() / "tokenizer.json").spellings(name)
    assert [[" ".join(byte_pieces[piece] for piece in casing) for casing in word] for word in words] == expected


@pytest.mark.parametrize(("options", "cafe"), [(None, "c ##a ##f ##e"), ({"do_lower_case": False}, "[UNK]")])
def test_vocab_txt_stands_in_for_tokenizer_json(tmp_path, pieces, options, cafe):
    listed = ["\u2028", *pieces]
    (tmp_path / "vocab.txt").write_bytes("".join(f"{piece}\r\n" for piece in listed).encode())
    if options:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(options))
    write_tokenizer(str(tmp_path), tmp_path / "made.json")
    splitter = Splitter(tmp_path / "made.json")
    found = [" ".join(listed[piece] for piece in splitter.pieces(word)) for word in ("ruby-on-rails", "web.py", "café")]
    assert found == ["ruby on rails", "web . p ##y", cafe]


def test_a_missing_or_damaged_tokenizer(tmp_path):
    with pytest.raises(InputError, match=r"has no tokenizer\.json or vocab\.txt"):
        write_tokenizer(str(tmp_path), tmp_path / "made.json")
    for file in "vocab.txt", "tokenizer.json":
        (tmp_path / file).write_bytes(b"\xff{")
        with pytest.raises(InputError, match=f"{file} is .*damaged"):
            write_tokenizer(str(tmp_path), tmp_path / "made.json")
