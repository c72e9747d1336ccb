import gzip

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
    ],
)
def test_bad_files_name_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read_vectors(write("v.txt", text), ["java"])
