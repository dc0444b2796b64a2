"""Batches: rows from a file, a request or a program, as commands."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from idledger.api import spreadsheets
from idledger.ledger.commands import OPS, Command, Op
from idledger.ledger.errors import LedgerError
from idledger.ledger.names import Address, quoted
from idledger.ledger.writer import MAX_COMMANDS

MAX_FILE = 64 * 2**20


class Row(BaseModel):
    """One command of a batch."""

    # A misspelt `peer` must not be ignored: the command would then address the whole workspace.
    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        defer_build=True,
        json_schema_extra={
            "examples": [{"op": "rename", "workspace": "acme", "peer": "alice", "to": "alicia"}]
        },
    )

    op: Op
    workspace: str
    peer: str | None = None
    session: str | None = None
    to: str | None = Field(
        default=None,
        validation_alias=AliasChoices("to", "into", "name"),
        description="The new name, the peer to merge into, or the alias to add or release.",
    )
    uid: str | None = Field(default=None, description="For create: a nanoid or a UUID to use.")
    release: bool | None = Field(default=None, description="For delete: also release its names.")
    expected_version: int | None = Field(
        default=None, description="Refuse unless the entity is at this version."
    )
    reason: str | None = None

    def command(self) -> Command:
        address = Address.of(self.workspace, self.peer, self.session)
        release = bool(self.release)
        return Command(
            self.op, address, self.to, self.uid, release, self.expected_version, self.reason
        )


Source = str | os.PathLike[str] | Iterable[Row | Mapping[str, Any]]
"""The path of a file, or rows."""


@dataclass(frozen=True)
class Batch:
    commands: Sequence[Command]
    rows: Sequence[int]
    """Where each command stands in its file, which may also have a header and empty rows."""

    @contextmanager
    def own_rows(self) -> Iterator[None]:
        """Within this, a refusal gives the file's row and not the command's place in the batch."""
        try:
            yield
        except LedgerError as error:
            if "row" not in error.details:
                raise
            cause = LedgerError(error.code, error.details["cause"], **error.details)
            raise cause.in_row(self.rows[error.details["row"] - 1]) from None


def load(source: Source, encoding: str | None = None) -> Batch:
    if not isinstance(source, str | os.PathLike):
        return _batch(enumerate(source, 1), Row.model_validate)
    try:
        with Path(source).open("rb") as file:
            return read(file, encoding)
    except OSError as error:
        raise LedgerError("invalid", f"cannot read {source}: {error.strerror}") from None


def read(file: IO[bytes], encoding: str | None = None) -> Batch:
    """JSON Lines or CSV, told apart by what the file holds and not by its name."""
    text = _text(file, encoding)
    if not text or text.isspace():
        raise LedgerError("invalid", "the file is empty")
    if re.match(r"\s*\[\s*\{", text):
        raise LedgerError("invalid", "this is a JSON array: put each object on a line of its own")
    if re.match(r"\s*\{", text):
        lines = enumerate(io.StringIO(text, newline=None), 1)
        filled = ((row, line) for row, line in lines if not line.isspace())
        return _batch(filled, Row.model_validate_json)
    # Not strict, since every cell is text: `TRUE` and `3` stand for a truth and a number.
    return _batch(spreadsheets.rows(text), partial(Row.model_validate, strict=False))


def _text(file: IO[bytes], encoding: str | None) -> str:
    data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise LedgerError("too_large", f"a batch file may have {MAX_FILE >> 20} MiB at most")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise LedgerError("invalid", "this is a workbook or an archive: save the sheet as CSV")
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LedgerError(
            "invalid",
            f"line {line} is not {error.encoding} text: save the file as UTF-8, "
            "or name its encoding, as in --encoding cp1252",
        ) from None
    except (LookupError, ValueError):
        raise LedgerError("invalid", f"{quoted(encoding)} is no encoding for a file") from None


def _batch(numbered: Iterable[tuple[int, Any]], validate: Callable[[Any], Row]) -> Batch:
    commands: list[Command] = []
    rows: list[int] = []
    for row, given in numbered:
        if len(rows) == MAX_COMMANDS:
            raise LedgerError("too_large", f"a batch may have {MAX_COMMANDS:,} commands at most")
        try:
            commands.append(validate(given).command())
        except ValidationError as error:
            raise LedgerError("invalid", _cause(error)).in_row(row) from None
        except LedgerError as error:
            raise error.in_row(row) from None
        rows.append(row)
    return Batch(commands, rows)


def _cause(error: ValidationError) -> str:
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    field = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "extra_forbidden" if field in ("into", "name"):
            return "`to`, `into` and `name` are one field: give one of them"
        case "extra_forbidden":
            return f"unexpected field {quoted(field)}: a row has {', '.join(Row.model_fields)}"
        case "missing":
            return f"`{field}` is missing"
        case "literal_error":
            return f"unknown op {quoted(problem['input'])}: use one of {', '.join(OPS)}"
        case "json_invalid" | "model_type":
            return f"each row must be one JSON object ({problem['msg']})"
    return f"`{field}` cannot be {quoted(problem['input'])} ({problem['msg']})"
