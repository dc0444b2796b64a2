"""All that differs between SQLite and PostgreSQL."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import URL, Engine, Text, create_engine, event, exc, types

from idledger.ledger.errors import LedgerError
from idledger.ledger.statements import Change, Insert, Rows, Statement

READ_PATIENCE = 3.0
"""Seconds for which a statement may go unanswered, unless its caller allows more."""

LOCK_PATIENCE = 10.0
"""Seconds for which a writer waits for the log's lock."""

FEW = 4
"""Up to this many rows travel as plain parameters; more travel as one JSON array."""

Key = Text().with_variant(Text(collation="C"), "postgresql")
"""Text that both databases sort alike, by code point."""


class Moment(types.UserDefinedType[datetime]):
    """A time, written as ISO 8601 and read in UTC. SQLite keeps the text."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "TIMESTAMPTZ"

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        return lambda value: value and read_moment(value)


def read_moment(stored: datetime | str) -> datetime:
    return (datetime.fromisoformat(stored) if isinstance(stored, str) else stored).astimezone(UTC)


class Dialect(ABC):
    """Methods take the driver's own connection, which is in autocommit."""

    name: str
    error: type[Exception]
    engine: Engine
    begin_snapshot: str

    @abstractmethod
    def execute(self, driver: Any, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run SQL whose parameters are written $1, $2."""

    @abstractmethod
    def change(self, driver: Any, changes: Sequence[Change]) -> None: ...

    def overlapping(self, driver: Any) -> AbstractContextManager[None]:
        return nullcontext()

    @abstractmethod
    def begin(self, driver: Any, *, lock: bool) -> None: ...

    @abstractmethod
    def lock_log(self, driver: Any) -> None: ...

    @abstractmethod
    def by_index(self, driver: Any) -> None: ...

    @abstractmethod
    def lock_tables(self, driver: Any, names: Sequence[str]) -> None:
        """Keep readers out of tables that are about to be replaced, or fail soon."""

    @abstractmethod
    def set_patience(self, driver: Any, seconds: float) -> None: ...

    @abstractmethod
    def is_broken(self, driver: Any) -> bool: ...

    @abstractmethod
    def is_missing_table(self, error: BaseException) -> bool: ...

    @abstractmethod
    def _parameter(self, number: int, type_: str) -> str: ...

    @abstractmethod
    def _unpack(self, number: int, columns: dict[str, str]) -> str: ...

    def select(self, driver: Any, statement: Statement, rows: Rows) -> list[Any]:
        sql, _ = _render(self, statement, _shape(rows), 1)
        return self.execute(driver, sql, _values(rows))


def _shape(rows: Rows) -> int:
    return len(rows) if len(rows) <= FEW else 0


def _values(rows: Rows) -> list[Any]:
    return [value for row in rows for value in row] if _shape(rows) else [to_json(rows).decode()]


@lru_cache(maxsize=512)
def _render(dialect: Dialect, statement: Statement, shape: int, first: int) -> tuple[str, int]:
    """The SQL for this many rows (0 for any number), and the next free parameter."""
    width = len(statement.columns)
    selects = [
        "SELECT "
        + ", ".join(
            f"{dialect._parameter(first + row * width + index, type_)} AS {column}"
            for index, (column, type_) in enumerate(statement.columns.items())
        )
        for row in range(shape)
    ] or [dialect._unpack(first, statement.columns)]
    given = f"({' UNION ALL '.join(selects)}) AS given"
    return statement.sql.replace("{given}", given), first + (shape * width or 1)


class SQLite(Dialect):
    name = "sqlite"
    error = sqlite3.Error
    begin_snapshot = "BEGIN"

    def __init__(self, url: URL, *, create: bool) -> None:
        path = Path(url.database or "").expanduser().absolute()
        if not (path.parent.is_dir() if create else path.exists()):
            missing = (
                f"folder {path.parent}" if create else f"ledger at {path}: run `idledger init`"
            )
            raise LedgerError("unavailable", f"there is no {missing}")
        self.engine = create_engine(
            url.set(database=str(path)),
            connect_args={"timeout": LOCK_PATIENCE, "check_same_thread": False},
            **_POOL,
        )
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(driver: sqlite3.Connection, _: object) -> None:
        deadline = time.monotonic() + LOCK_PATIENCE
        while True:
            try:
                driver.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # Switching a new file to WAL does not honour the busy timeout.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        driver.execute("PRAGMA synchronous = FULL")
        driver.execute("PRAGMA cache_size = -16384")

    def execute(self, driver: Any, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return list(driver.execute(sql.replace("$", "?") if values else sql, values))

    def change(self, driver: Any, changes: Sequence[Change]) -> None:
        for statement, rows in changes:
            if isinstance(statement, Insert):
                marks = ", ".join("?" * len(statement.columns))
                driver.executemany(f"INSERT INTO {statement.target} VALUES ({marks})", rows)
            else:
                self.select(driver, statement, rows)

    def begin(self, driver: Any, *, lock: bool) -> None:
        driver.execute("BEGIN IMMEDIATE")

    def lock_log(self, driver: Any) -> None:
        """Any write transaction has the whole file."""

    def by_index(self, driver: Any) -> None:
        """Without statistics, SQLite takes every table to be large."""

    def lock_tables(self, driver: Any, names: Sequence[str]) -> None:
        """Readers keep their own snapshot of the file."""

    def set_patience(self, driver: Any, seconds: float) -> None:
        """The only wait is for the lock, which has its timeout."""

    def is_broken(self, driver: Any) -> bool:
        return False

    def is_missing_table(self, error: BaseException) -> bool:
        return str(error).startswith(("no such table", "no such column"))

    def _parameter(self, number: int, type_: str) -> str:
        return f"${number}"

    def _unpack(self, number: int, columns: dict[str, str]) -> str:
        # The path's dollar sign is spelled out, since `execute` takes those for parameters.
        fields = (
            f"json_extract(value, char(36) || '[{index}]') AS {column}"
            for index, column in enumerate(columns)
        )
        return f"SELECT {', '.join(fields)} FROM json_each(${number})"


# Ours are all lookups by key. The planner cannot know that while a large batch outgrows the
# statistics, and a plan cached for a small table would go on scanning it.
_BY_INDEX = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; "
    "SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; "
    "SET LOCAL plan_cache_mode = force_generic_plan"
)
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    f"SET LOCAL lock_timeout = '{LOCK_PATIENCE:.0f}s'; "
    "SET LOCAL idle_in_transaction_session_timeout = '30s'"  # A frozen writer loses the lock.
)
# Advisory, because a table lock would fight with autovacuum. One lock for each schema's log.
_LOCK_LOG = f"{_BY_INDEX}; SELECT pg_advisory_xact_lock(1768189028, hashtext(current_schema()))"


class PostgreSQL(Dialect):
    name = "postgresql"
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: URL) -> None:
        import psycopg  # noqa: PLC0415 - slow to import, and of no use with SQLite

        self.error = psycopg.Error
        self.engine = create_engine(url.set(drivername="postgresql+psycopg"), **_POOL)
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkout", self._require_alive)

    @staticmethod
    def _connect(dialect: object, record: object, args: list[Any], options: dict[str, Any]) -> Any:
        defaults = {"connect_timeout": int(READ_PATIENCE), "client_encoding": "utf8"}
        driver = _impatient().connect(*args, **defaults | options, autocommit=True)
        driver.prepare_threshold = None
        # A pooler gives its clients a made-up process id, and cannot keep prepared statements.
        if driver.execute("SELECT pg_backend_pid()").fetchone() == (driver.info.backend_pid,):
            driver.prepare_threshold = 2
        return driver

    def _require_alive(self, driver: Any, *_: object) -> None:
        """Notice a server restart without a round trip: its goodbye, then the end of the stream."""
        try:
            driver.pgconn.consume_input()
            driver.pgconn.consume_input()
        except self.error as error:
            raise exc.DisconnectionError from error
        driver.patience = READ_PATIENCE

    def execute(self, driver: Any, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        if driver.in_flight:
            driver.in_flight.close()
        cursor = driver.raw_cursor.execute(sql, values or None)
        return cursor.fetchall() if cursor.pgresult.nfields else []

    def change(self, driver: Any, changes: Sequence[Change]) -> None:
        together, values, number = [], [], 1
        for statement, rows in changes:
            if isinstance(statement, Insert) and len(rows) > 100 and not driver.in_flight:
                with driver.raw_cursor.copy(f"COPY {statement.target} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
            else:
                sql, number = _render(self, statement, _shape(rows), number)
                together.append(f"change_{number} AS ({sql})")
                values += _values(rows)
        sql = f"WITH {', '.join(together)} SELECT"
        if together and driver.in_flight:
            driver.in_flight.close()
            driver.in_flight.enter_context(driver.pipeline())
            driver.raw_cursor.execute(sql, values)
        elif together:
            self.execute(driver, sql, values)

    @contextmanager
    def overlapping(self, driver: Any) -> Iterator[None]:
        try:
            with ExitStack() as driver.in_flight:
                yield
        finally:
            driver.in_flight = None

    def begin(self, driver: Any, *, lock: bool) -> None:
        driver.patience = LOCK_PATIENCE + 1
        self.execute(driver, f"{_BEGIN}; {_LOCK_LOG}" if lock else _BEGIN)

    def lock_log(self, driver: Any) -> None:
        self.execute(driver, _LOCK_LOG)

    def by_index(self, driver: Any) -> None:
        self.execute(driver, _BY_INDEX)

    def lock_tables(self, driver: Any, names: Sequence[str]) -> None:
        self.execute(driver, "SET LOCAL lock_timeout = '150ms'")
        for name in names:
            self.execute(driver, f"LOCK TABLE {name}")

    def set_patience(self, driver: Any, seconds: float) -> None:
        driver.patience = seconds

    def is_broken(self, driver: Any) -> bool:
        return bool(driver.closed)

    def is_missing_table(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", None) in ("42P01", "42703")

    def _parameter(self, number: int, type_: str) -> str:
        return f"${number}::{_cast(type_)}"

    def _unpack(self, number: int, columns: dict[str, str]) -> str:
        fields = (
            f"(value->>{index})::{_cast(type_)} AS {column}"
            for index, (column, type_) in enumerate(columns.items())
        )
        return f"SELECT {', '.join(fields)} FROM jsonb_array_elements(${number}::jsonb)"


def _cast(type_: str) -> str:
    return 'text COLLATE "C"' if type_ == "key" else type_


@cache
def _impatient() -> Any:
    import psycopg  # noqa: PLC0415

    class Impatient(psycopg.Connection[Any]):
        """Gives up on a server that has stopped answering, which no server-side timeout can do."""

        patience = READ_PATIENCE
        in_flight: ExitStack | None = None

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.raw_cursor = psycopg.RawCursor(self)

        def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
            return super().wait(self._with_deadline(gen), *args, **kwargs)

        def _with_deadline(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
            deadline = time.monotonic() + self.patience
            try:
                wanted = next(steps)
                while (ready := (yield wanted)) or time.monotonic() < deadline:
                    wanted = steps.send(ready)
            except StopIteration as done:
                return done.value
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.patience:.0f} seconds")

    return Impatient


_POOL: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",  # Transactions are begun in words, with their settings.
    "pool_size": 8,
    "max_overflow": 8,
    "pool_timeout": READ_PATIENCE,
    "pool_use_lifo": True,
    "pool_reset_on_return": None,
    "hide_parameters": True,
}
