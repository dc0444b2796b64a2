"""CSV as spreadsheets and people save it. Whatever could mean two things is refused."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from idledger.ledger.errors import LedgerError
from idledger.ledger.names import quoted

SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 50

_FIELDS = ("op", "workspace", "peer", "session", "to", "uid", "reason")
_HEADINGS = {field: field for field in (*_FIELDS, "release", "expected_version")} | {
    "operation": "op",
    "workspace_id": "workspace",
    "peer_id": "peer",
    "session_id": "session",
    "into": "to",
    "name": "to",
}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def rows(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The cells that are filled in, by field, with the row's number as a spreadsheet shows it."""
    header_row, header, records = _find_header(text)
    fields = _fields(header, header_row)
    for row, cells in records:
        values = {
            f: value for f, cell in zip(fields, cells, strict=False) if (value := cell.strip())
        }
        if values:
            yield row, values


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    return enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)


def _find_header(text: str) -> tuple[int, list[str], Iterator[tuple[int, list[str]]]]:
    for separator in SEPARATORS:
        records = _records(text, separator)
        for row, cells in islice(records, ROWS_ABOVE_HEADER + 1):
            if {"op", "workspace"} <= {_HEADINGS.get(_heading(cell)) for cell in cells}:
                return row, cells, records
    raise LedgerError("invalid", "found no header with the columns `op` and `workspace`")


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _fields(header: list[str], row: int) -> list[str]:
    for cell in header:
        if _heading(cell) not in _HEADINGS:
            raise LedgerError("invalid", f"unknown column {quoted(cell)}").in_row(row)
    return [_HEADINGS[_heading(cell)] for cell in header]
