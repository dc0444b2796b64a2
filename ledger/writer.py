"""The one write path: lock, decide, append, project, commit."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Protocol, TypeVar

from idledger.ledger.application import Identities
from idledger.ledger.calls import CHUNK, Call, Receipt, decide_call, decide_or_refuse, only
from idledger.ledger.clock import Clock
from idledger.ledger.commands import Command
from idledger.ledger.database import Connection, Database
from idledger.ledger.decisions import Outcome
from idledger.ledger.dialects import LOCK_PATIENCE
from idledger.ledger.draft import Draft, TooSoon, references
from idledger.ledger.errors import LedgerError
from idledger.ledger.events import Event
from idledger.ledger.previews import Preview, preview
from idledger.ledger.recorder import Recorder
from idledger.ledger.rounds import Rounds
from idledger.ledger.statements import Change
from idledger.ledger.tenures import LEASE, SKEW

SHARED = 50
"""A call with more commands than this gets a transaction of its own."""
LONGEST_WAIT = 10.0
"""Seconds for which a claim waits for a release to settle before the caller is asked to retry."""
GATHER = 0.0005
"""Seconds after a shared commit in which its callers can come back and join the next."""
MOST_WORKSPACES = 10_000
SECONDS_PER_COMMAND = 0.0002

T = TypeVar("T")


class Projections(Protocol):
    def require_current(self, connection: Connection) -> None: ...

    def apply(self, connection: Connection, events: Sequence[Event], *also: Change) -> None: ...

    def aliases(self, connection: Connection, uids: Iterable[str]) -> dict[str, list[str]]: ...


class Store(Protocol):
    """Decides, appends and projects, in a transaction that holds the log's lock."""

    def __call__(self, calls: list[Call], *, hosted: bool) -> list[Receipt | Exception]: ...


class Host(Protocol):
    """The application whose own rows follow the log."""

    def write(self, call: Call, *, dry_run: bool = False) -> Receipt | None:
        """None if the host has been detached. A dry run changes its rows and rolls back."""

    def hear(self, *, briefly: bool = False) -> None:
        """Record what the host has done by itself. `briefly` may leave a backlog of creates."""

    def annotate(self, preview: Preview, events: Sequence[Event]) -> Preview: ...


class _Adopted(Exception):
    """The ledger turns out to have a host."""


class _Overran(Exception):
    """A transaction that set a fence took so long that keys minted meanwhile could pass it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Writer:
    def __init__(
        self, database: Database, projections: Projections, clock: Clock, host: Callable[[], Host]
    ) -> None:
        self.on_commit: list[Callable[[float], None]] = []
        """Called after each commit, with the seconds that its transaction took."""
        self._database = database
        self._projections = projections
        self._clock = clock
        self._host = host
        self._hosted = False
        self._workspaces: dict[str, str] = {}
        """Uids by name, as last seen. They only say what to read ahead: the log decides."""
        self._rounds = Rounds[Call, Receipt](self._commit, patience=LOCK_PATIENCE, pause=GATHER)

    def write(self, call: Call) -> Receipt:
        waited = 0.0
        while True:
            try:
                if self._hosted and (receipt := self._host().write(call)):
                    return receipt
                self._hosted = False
                if len(call.commands) <= SHARED and call.progress is None:
                    return self._rounds.call(call)
                return only(self._commit([call]))
            except _Adopted:
                self._hosted = True
            except TooSoon as wait:
                pause = max(wait.seconds, LEASE)
                if (waited := waited + pause) > LONGEST_WAIT:
                    raise LedgerError(
                        "unavailable",
                        f"that name was just released and is free in {wait.seconds:.0f} seconds",
                    ) from None
                self._clock.sleep(pause)
                call.waited_for = wait.position

    def rehearse(self, call: Call) -> Receipt:
        """Decide as `write` would, and store nothing."""
        self._hear_host()
        call = replace(call, waited_for=math.inf)
        if self._hosted and (receipt := self._host().write(call, dry_run=True)):
            return receipt
        with self._database.snapshot() as connection:
            return Receipt(self.foresee(connection, call)[1])

    def preview(self, command: Command) -> Preview:
        self._hear_host()
        with self._database.snapshot() as connection:
            call = Call([command], "preview", waited_for=math.inf)
            draft, (outcome,), events = self.foresee(connection, call)
            shown = preview(draft, command, outcome, events)
        return self._host().annotate(shown, events) if self._hosted else shown

    def foresee(
        self, connection: Connection, call: Call
    ) -> tuple[Draft, list[Outcome], list[Event]]:
        """Decide without the log's lock."""
        draft, recorder = self._open(connection, call.commands, allowance=0)
        return draft, decide_call(draft, call, flush=draft.save), recorder.drain()[0]

    def transact(self, work: Callable[[Connection, Store], T], count: int, *, lock: bool) -> T:
        """Run work that stores about `count` commands, and commit. It may be run again."""
        allowance = count * SECONDS_PER_COMMAND if count > CHUNK else 0.0
        for _ in range(4):
            started = self._clock.monotonic()
            try:
                with self._database.transaction(lock=lock) as connection:
                    result = work(connection, partial(self._store, connection, allowance))
            except _Overran as overran:
                allowance = 2 * overran.seconds
                continue
            for listener in self.on_commit:
                listener(self._clock.monotonic() - started)
            return result
        raise LedgerError("unavailable", "the database is too slow to release a name safely")

    def _hear_host(self) -> None:
        with self._database.connect() as connection:
            hosted = self._hosted = bool(Recorder(connection).hosted)
        if hosted:
            self._host().hear()

    def _commit(self, calls: list[Call]) -> list[Receipt | Exception]:
        count = sum(len(call.commands) for call in calls)
        return self.transact(lambda _, store: store(calls, hosted=False), count, lock=True)

    def _store(
        self, connection: Connection, allowance: float, calls: list[Call], *, hosted: bool
    ) -> list[Receipt | Exception]:
        stamped = self._clock.monotonic()
        commands = [command for call in calls for command in call.commands]
        draft, recorder = self._open(connection, commands, allowance)
        if recorder.hosted and not hosted:
            raise _Adopted
        checked = False

        def flush() -> None:
            nonlocal checked
            if not checked:
                self._projections.require_current(connection)
                checked = True
            draft.save()
            events, changes = recorder.drain()
            if events:
                self._projections.apply(connection, events, *changes)

        results: list[Receipt | Exception]
        if len(calls) == 1:
            # Its refusal rolls the transaction back, so a long batch can be stored as it goes.
            with connection.overlapping() if len(commands) > CHUNK else nullcontext():
                results = [Receipt(decide_call(draft, calls[0], flush))]
                flush()
        else:
            draft.prefetch(commands)
            results = [decide_or_refuse(draft, call) for call in calls]
            if any(isinstance(result, Receipt) for result in results):
                flush()
        singles = (result for call, result in zip(calls, results, strict=True) if not call.batch)
        self._complete(connection, [result for result in singles if isinstance(result, Receipt)])
        elapsed = self._clock.monotonic() - stamped
        if draft.fenced and elapsed > allowance + SKEW / 2:
            raise _Overran(elapsed)
        return results

    def _complete(self, connection: Connection, receipts: list[Receipt]) -> None:
        outcomes = [outcome for receipt in receipts for outcome in receipt.outcomes]
        uids = {outcome.entity.uid for outcome in outcomes if outcome.entity.version > 1}
        aliases = self._projections.aliases(connection, uids)
        for receipt in receipts:
            receipt.aliases = aliases
        if len(self._workspaces) > MOST_WORKSPACES:
            self._workspaces.clear()
        self._workspaces.update((o.workspace.name, o.workspace.uid) for o in outcomes)

    def _open(
        self, connection: Connection, commands: Sequence[Command], allowance: float
    ) -> tuple[Draft, Recorder]:
        recorder = Recorder(connection, list(references(commands[:CHUNK], self._workspaces)))
        at = datetime.fromtimestamp(self._clock.now(), UTC)
        if recorder.head is not None:
            at = max(at, recorder.head.at)  # Times never go back along the log.
        return Draft(Identities(recorder), at, allowance), recorder
