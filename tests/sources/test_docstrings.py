import sys

import pytest

from casejax.errors import InputError
from casejax.sources.docstrings import find_modules

SOURCE = '''
class Pot:
    def brew(self):
        """Make some
        tea. It takes :func:`time`::

            code()

        Parameters
        ----------
        cups : int
            How many
            to fill.

        >>> brew()
        tea
        """

def pour():
    """Fill a cup.

    Make some tea. Then wait.
    """
'''


def test_summaries_are_definitions_and_never_posts(write, read, tmp_path, monkeypatch):
    write("lib/teashop/__init__.py", "raise SystemExit")
    write("lib/teashop/kitchen/__init__.py", SOURCE)
    write("lib/teashop/kitchen/broken.py", "def (")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    material, posts = read(docstrings=("teashop.kitchen",))
    assert "teashop" not in sys.modules
    assert material.definitions == [("brew", "Make some tea."), ("pour", "Fill a cup.")]
    assert [post[1:] for post in posts] == [
        (("brew", "Pot", "kitchen", "teashop"), "It takes time:\ncups : int\nHow many to fill."),
        (("pour", "kitchen", "teashop"), "Then wait."),
    ]
    assert material.tally.rows["docstrings: files"] == {"kept": 1, "not readable as Python": 1}
    assert read(docstrings=("lib/teashop",))[1] == posts


def test_the_standard_library_comes_without_its_tests(tmp_path):
    names = {names for _, names in find_modules("stdlib", tmp_path)}
    assert {("json",), ("json", "decoder"), ("os",)} <= names
    assert not {each[0] for each in names} & {"test", "idlelib", "lib2to3", "site-packages"}


def test_an_unknown_package_is_refused(read):
    with pytest.raises(InputError, match=r"data\.docstrings: 'no_such_package'"):
        read(docstrings=("no_such_package",))
