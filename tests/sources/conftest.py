import collections
import itertools

import pytest

from casejax.config import DataConfig
from casejax.sources.read import read_material
from casejax.sources.spool import read_part

Read = collections.namedtuple("Read", "thread tags text")
"""A post less its id, which differs between formats."""


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(tmp_path):
    """The material and the posts of a `[data]` section whose root is the test's folder."""
    numbers = itertools.count()

    def read(map_parts=map, **keys):
        spool = tmp_path / ".spool" / str(next(numbers))
        material = read_material(DataConfig(root=str(tmp_path), **keys), spool, map_parts)
        return material, [Read(*post[:3]) for part in material.parts for post in read_part(part)]

    return read
