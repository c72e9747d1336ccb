"""Rows of a Parquet file."""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

from casejax.errors import InputError
from casejax.sources.cells import RowOrError
from casejax.sources.columns import ColumnFinder
from casejax.sources.files import open_bytes

SUFFIXES = ".parquet", ".pq"


def parquet_rows(path: Path, finder: ColumnFinder) -> Iterator[RowOrError]:
    import pyarrow.parquet

    with open_bytes(path) as (_, content):
        try:
            file = pyarrow.parquet.ParquetFile(content if content.seekable() else io.BytesIO(content.read()))
            header = tuple(file.schema_arrow.names)
            wanted = [header[at] for _, found in finder.read_header(header) for at in found]
            if not finder.has_enough:
                raise finder.missing(header)
            batches = file.iter_batches(2048, columns=wanted, use_threads=False)
            for number, row in enumerate(itertools.chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                yield number, finder.cells_of(row, number)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise InputError(f"{path}: is cut short, damaged or not Parquet ({error})") from None
