"""Files of rows and columns."""

from __future__ import annotations

import csv
import importlib
from collections.abc import Iterator
from contextlib import closing
from io import StringIO
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from rngtrace.contents.entries import Entry, row
from rngtrace.contents.texts import text_of


def _is_a_name(cell: object) -> bool:
    return isinstance(cell, str) and not cell.lstrip("+-.")[:1].isdigit()


def _under_their_heading(rows: Iterator[Any], suffix: str = "") -> Iterator[Entry]:
    """Number the rows as a spreadsheet does. The first names the columns, unless it holds a number."""
    heading: list[Any] = []
    for number, cells in enumerate(rows, 1):
        columns = chain(heading, count(len(heading) + 1))
        yield row(f"row {number:,}{suffix}", zip(columns, cells, strict=False))
        if len(cells) > len(heading) and number <= 2 and all(map(_is_a_name, cells)):  # the first may be a comment
            heading = [cell or index for index, cell in enumerate(cells, 1)]


def read_csv(file: IO[bytes], name: str) -> Iterator[Entry]:
    dialect = "excel-tab" if name.lower().endswith(".tsv") else "excel"
    return _under_their_heading(csv.reader(StringIO(text_of(file).removeprefix("\ufeff"), newline=""), dialect))


def read_workbook(file: IO[bytes], name: str) -> Iterator[Entry]:
    for sheet in importlib.import_module("openpyxl").load_workbook(file, read_only=True):
        yield from _under_their_heading(sheet.iter_rows(values_only=True), f" of sheet `{sheet.title}`")


def _of_arrow(table: Any) -> Iterator[Entry]:
    yield "the columns", ", ".join(f"{field.name} ({field.type})" for field in table.schema)
    rows = chain.from_iterable(batch.to_pylist() for batch in table.to_batches(10_000))
    yield from (row(f"row {number:,}", cells.items()) for number, cells in enumerate(rows, 1))


def read_parquet(file: IO[bytes], name: str) -> Iterator[Entry]:
    return _of_arrow(importlib.import_module("pyarrow.parquet").ParquetFile(file).read(use_threads=False))


def read_feather(file: IO[bytes], name: str) -> Iterator[Entry]:
    return _of_arrow(importlib.import_module("pyarrow.ipc").open_file(file).read_all())


def read_sqlite(file: IO[bytes], name: str) -> Iterator[Entry]:
    address = f"{Path(file.name).resolve(strict=True).as_uri()}?immutable=1"  # so that no journal is made beside it
    with closing(importlib.import_module("sqlite3").connect(address, uri=True)) as database:
        for table, definition in database.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table' ORDER BY 1"
        ):
            yield f"table `{table}`", " ".join(definition.split())
            rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
            columns = [column[0] for column in rows.description]
            for number, cells in enumerate(rows, 1):
                yield row(f"row {number:,} of table `{table}`", zip(columns, cells, strict=True))
