import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from casejax.errors import InputError
from casejax.sources import files, limits
from casejax.sources.records import FileReport
from casejax.sources.shapes import Shape
from casejax.sources.tables import read_rows
from casejax.sources.tags import split_tags
from tests.sources.writers import parquet, workbook

SHAPE = Shape.of("entity", "type")
CLEAN = "entity,type\ncafé,place\nnull,2048\n"
CELLS = [["café", "place"], ["null", "2048"]]
OBJECTS = [{"Entity": "café", "type": "place", "more": {"a": [1]}}, {"Entity": "null", "type": 2048}]
SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", data)
    return file.getvalue()


PACKED = {
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.csv.bz2": bz2.compress(CLEAN.encode()),
    "t.csv.xz": lzma.compress(CLEAN.encode()),
    "t.csv.zst": zstd.compress(CLEAN.encode()),
    "t.csv.zip": zipped(CLEAN),
    "t.xlsx": workbook(
        {"Notes": [["entity"], ["is a name"]], "Data": [["List"], [], ["Entity", "type"], CELLS[0], ["null", 2048]]}
    ),
    "t.parquet": parquet([{"ENTITY": entity, "type": kind} for entity, kind in CELLS]),
}
FORMS = PACKED | {
    "bom-crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": CLEAN.replace(",", ";").encode("cp1252"),
    "title.csv": "My entity list;\n\n TYPE ;Entity;type\nplace; café;x\n;;\n2048;null\n\x1a",
    "pasted.csv": f"```csv\n{CLEAN}```\n",
    "no-bom.csv": CLEAN.encode("utf-16-le"),
    "details.csv": "Entity,Type of export,\nDate,May,\n,,\nentity,type,more\ncafé,place,1\nnull,2048,2\n",
    "split.json": json.dumps({"columns": ["entity", "type"], "index": [0, 1], "data": CELLS}),
    "index.json": json.dumps({str(at): {"entity": entity, "type": kind} for at, (entity, kind) in enumerate(CELLS)}),
    "pages.json": "".join(json.dumps([row]) for row in OBJECTS),
    "nan.json": json.dumps([row | {"gap": float("nan")} for row in OBJECTS]),
    "colours.csv": CLEAN.replace("café", "\x1b[32mcafé\x1b[0m\0"),
    "t.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "array.json": json.dumps(OBJECTS, indent=2),
    "page.json": json.dumps({"items": OBJECTS, "has_more": False}),
    "pandas.json": json.dumps({"entity": {"0": "café", "1": "null"}, "type": {"0": "place", "1": 2048}}),
}


def cells(path, **options):
    return [row for _, row in read_rows(path, SHAPE, **options)]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_cells(write, name):
    assert cells(write(name, FORMS[name])) == CELLS


@pytest.mark.parametrize("name", PACKED)
def test_a_file_cut_short_is_refused(write, name):
    with pytest.raises(InputError, match=f"{name}: is cut short"):
        cells(write(name, PACKED[name][:-9]))


def test_rows_have_their_line_and_the_rest_are_counted(write):
    report = FileReport()
    path = write("t.csv", 'Report\nentity,type\n"a\nb",c\n\nentity,type\nd,e\n')
    assert list(read_rows(path, SHAPE, report=report)) == [(3, ["a\nb", "c"]), (7, ["d", "e"])]
    assert report.outcomes == {"above the header": 1, "empty": 1, "repeated header": 1}


def test_tsv_may_be_quoted_or_not(write):
    path = write("t.tsv", 'entity\ttype\n"Go" is "odd"\tx\n"say ""hi"" now"\ty\n')
    assert cells(path) == [['"Go" is "odd"', "x"], ['say "hi" now', "y"]]


@pytest.mark.parametrize("columns", [{"entity": "Full Name"}, {"full name": "entity"}])
def test_columns_map_in_either_direction(write, columns):
    assert cells(write("t.csv", CLEAN.replace("entity", "Full Name")), columns=columns) == CELLS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "name,kind\na,b\n", "needs the columns 'entity' and 'type', but has 'name', 'kind'"),
        ("t.csv", CLEAN + "a,b,c\n", "line 4: has 3 cells, but the header has 2"),
        ("t.csv", CLEAN + '"a,b\nc,d\n', "line 4: a quotation is never closed"),
        ("t.csv", CLEAN.encode() + b"it\x92s,b\n", "line 4: has a byte that is not UTF-8"),
        ("t.csv", CLEAN.encode("utf-8-sig") + b"it\x92s,b\n", "line 4: has a byte that is not UTF-8"),
        ("t.csv", "entity,type\nпринтер,b\n".encode("cp1251"), "line 2: .* not Windows-1252 either"),
        ("t.csv", 'key,note\n1,"See\nentity,type\nabove"\n', "but has 'key', 'note'"),
        ("t.json", '{"a": [{"entity": 1, "type": 1}], "b": [{"entity": 2, "type": 2}]}', "both 'a' and 'b' hold rows"),
        ("t.json", '{"rows": [{"name": 1}], "count": 1}', "but has 'name'"),
        ("t.xlsx", "PK", "not a workbook"),
        ("t.jsonl", '{"name": 1}', "but has 'name'"),
        ("t.jsonl", '{"entity": "a", "type": "b"}\n{"entity": "a', "line 2: is cut short"),
        ("t.json", '[{"entity": "a", "type": "b"},\n', "line 2: is cut short"),
        ("t.json", "[1]", "must be an object"),
        ("t.json", '{"entity": [[1]], "type": 1}', "'entity' is nested"),
        pytest.param("t.json", "[" * 100_000, "nested too deeply", id="nesting"),
    ],
)
def test_bad_tables_name_the_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        cells(write(name, content))


@pytest.mark.parametrize(("name", "start"), [("t.csv", "entity,type\n"), ("t.json", '\n{"entity": "')])
def test_a_huge_row_is_refused(write, name, start):
    with pytest.raises(InputError, match="line 2: a row is longer than the limit"):
        cells(write(name, start + "a" * (limits.ROW_CHARACTERS + 1)))


CELL = st.text("ab é保😀\"',;\t\n\\{[", max_size=12).map(lambda text: f"x{text}".strip())


@SEEDED
@given(
    st.lists(st.lists(CELL, min_size=2, max_size=2), max_size=8),
    st.sampled_from(",;\t"),
    st.integers(20, 60).map(lambda half: 2 * half),
)
def test_any_cells_survive_any_chunk_boundary(write, monkeypatch, rows, delimiter, chunk):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk)
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["entity", "type"], *rows])
    objects = [{"entity": entity, "type": kind} for entity, kind in rows]
    assert cells(write("t.csv", text.getvalue())) == rows
    assert cells(write("t.csv", text.getvalue().encode("utf-16"))) == rows
    assert cells(write("t.json", json.dumps(objects, indent=1))) == rows


@SEEDED
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 2000), st.binary(max_size=3))
def test_damage_gives_rows_or_a_message_naming_the_file(write, name, at, noise):
    data = write(name, FORMS[name]).read_bytes()
    at %= len(data)
    try:
        assert all(len(row) == 2 for row in cells(write(name, data[:at] + noise + data[at + 1 :])))
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    "cell",
    [
        "{c#,nan}",
        '{"c#",nan}',
        "{'c#', 'nan'}",
        '["c\\u0023", "nan"]',
        "[{'id': 1, 'name': 'c#'}\n {'name': 'nan', 'x': None}]",
        '[{"name": "c#", "default": true}, {"name": "nan"}]',
        "<c#><nan>",
        "|c#|nan|",
        "c#|nan",
        "['c#', 'nan']",
        '["c#","nan"]',
        "['c#' 'nan']",
        "c#, nan",
        "c# nan c#",
    ],
)
def test_ways_to_write_tags(cell):
    assert split_tags(cell, "here", by_space=True) == ("c#", "nan")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("first", "€“é<")
def test_the_first_character_does_not_sway_the_encoding(write, encoding, first):
    assert list(files.read_lines(write("t.txt", f"{first}café\n".encode(encoding)))) == [f"{first}café\n"]


@SEEDED
@given(
    st.lists(st.sampled_from([*"[]{}()<>'\",:|;\\\n ", "a", "name", "[{'name':", '[{"name":']), min_size=1, max_size=12)
)
def test_any_cell_gives_tags_or_a_message(pieces):
    try:
        assert all(tag and tag == tag.strip() for tag in split_tags("".join(pieces), "here", by_space=True))
    except InputError as error:
        assert str(error).startswith("here: ")


def test_windows_1252_may_quote_a_little_garbled_text(write):
    text = "Größe, „Fuß“, ação, “café” \xa0\xa0\xa0\xa0\n" * 2 + "It shows Â£\n"
    assert files.read_text(write("t.txt", text.encode("cp1252"))) == text
