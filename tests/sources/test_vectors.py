import gzip
import struct

import pytest

from casejax.errors import InputError
from casejax.sources.vectors import read_vectors

LINES = "Java 1 2\njava 3 4 \nPERL 5 6e-1\ngo to 7 8\nother 0 0\n"


@pytest.mark.parametrize("header", ["", "5 2\n"])
def test_exact_spelling_wins(write, header):
    found, vectors = read_vectors(write("v.txt.gz", gzip.compress((header + LINES).encode())), ["java", "go", "perl"])
    assert found.tolist() == [True, False, True]
    assert vectors.dtype == "float32"
    assert vectors.ravel().tolist() == pytest.approx([3, 4, 0, 0, 5, 0.6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no vectors"),
        ("9 2\n" + LINES, "promises 9 words, but it has 5"),
        (LINES + "cut 1", "line 6: has 1 numbers, not 2"),
        ("java 1 x\n", "line 1: is not a word followed by numbers"),
        ("java 1 nan\n", "not finite"),
        (b"caf\xc3\xa9 1 2\ncaf\xc3 3 4\n", "line 2: has a byte that is not UTF-8"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "is a binary fastText model"),
    ],
)
def test_bad_files_name_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_vectors(write("v.txt", text), ["java"])


def test_binary_word2vec(write):
    rows = {b"Java": [1, 2], b"caf\xc3": [0, 0], b"perl": [0.5, -3]}
    data = b"3 2\n" + b"".join(word + b" " + struct.pack("<2f", *vector) + b"\n" for word, vector in rows.items())
    found, vectors = read_vectors(write("v.bin.gz", gzip.compress(data)), ["java", "go", "perl"])
    assert (found.tolist(), vectors.tolist()) == ([True, False, True], [[1, 2], [0, 0], [0.5, -3]])
    with pytest.raises(InputError, match="promises 3 words, but it has 2"):
        read_vectors(write("v.bin", data[:-3]), ["java"])
