"""`GET /v1/check` on one core: beside other gateways, under writes, and under a flood."""

import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import httpx

from idledger.api import Ledger, connect
from scripts.benchmarks import wrk
from scripts.benchmarks.gateways import GATEWAYS, Gateway, check
from scripts.benchmarks.harness import Bench, Figure, expect
from scripts.benchmarks.processes import CORES, on_core, peak_megabytes, pinned
from scripts.benchmarks.world import Holder, populate
from tests.postgres import free_port
from tests.servers import listening, serving
from tests.support import SECRET

WORK = "`GET /v1/check`, one core"
WRITES = 200


def run(bench: Bench) -> None:
    if not shutil.which("wrk"):
        print("wrk is not installed, so serving is not timed", file=sys.stderr)
        return
    for database in bench.databases:
        with bench.database(database) as url, connect(url, secret=SECRET) as ids:
            holders = populate(ids, bench.size(10_000))
            with _serving(url, holders, CORES[0]) as (port, pid):
                ours = partial(wrk.rate, port, [check(h, h.key) for h in holders], _seconds(bench))
                _race(bench, database, ours, holders)
                _under_writes(bench, database, ours, ids, holders)
                if database == "PostgreSQL":
                    _under_flood(bench, database, ids, port, pid, holders)
            if database == "PostgreSQL":
                _workers(bench, url, holders)


def _seconds(bench: Bench) -> int:
    return 1 if bench.quick else 3


@contextmanager
def _serving(
    url: str, holders: list[Holder], core: int | None, workers: int = 1
) -> Iterator[tuple[int, int]]:
    with serving(url, workers=workers, prefix=pinned(core, ())) as server:
        port = server.port
        _require_sound(port, lambda holder: check(holder, holder.key), holders)
        for _ in range(1 + len(holders) // 4000):  # Until each worker has seen each key.
            wrk.rate(port, [check(h, h.key) for h in holders], workers)
        yield port, server.process.pid


def _require_sound(port: int, request, holders: list[Holder]) -> None:
    """A server that allowed everything would pass the timed load too."""
    mine, stranger = holders[:2]
    keys = {name: getattr(stranger, name) for name in ("key", "plain_key", "name_key")}
    forged = {name: getattr(mine, name)[:-4] + "AAAA" for name in keys}
    for wrong in (keys, forged):
        path, key, body = request(mine._replace(**wrong))
        answer = httpx.request(
            "POST" if body else "GET",
            f"http://127.0.0.1:{port}{path}",
            headers={"Authorization": f"Bearer {key}".strip()},
            content=body,
            timeout=60,
        )
        expect(answer.status_code != 200 or "true" not in answer.text, "a wrong key was allowed")


def _race(bench: Bench, database: str, ours, holders: list[Holder]) -> None:
    present: list[Gateway] = []
    trials, race_traced = {"ours": ours}, None
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        for gateway in GATEWAYS:
            if not shutil.which(gateway.program):
                print(f"{gateway.program} is not installed, so it is not timed", file=sys.stderr)
                continue
            port = free_port()
            command = pinned(CORES[0], gateway.command(Path(folder), port, holders))
            servers.enter_context(listening(command, port))
            _require_sound(port, gateway.request, holders)
            requests = [gateway.request(holder) for holder in holders]
            trials[gateway.name] = partial(wrk.rate, port, requests, _seconds(bench))
            trials[gateway.name]()
            present.append(gateway)
            if gateway.program == "haproxy":
                traced = [partial(trial, traced=True) for trial in (ours, trials[gateway.name])]
                work, peer = f"{WORK}, a new request id each time", gateway.name
                race_traced = partial(bench.compare, work, database, traced[0], peer, traced[1])
        rates = bench.sample(trials)
        for name, _, goal, *_ in present:
            bench.on_figure(Figure(WORK, database, "/s", rates["ours"], name, rates[name], goal))
        if race_traced:
            race_traced(at_least=1, rounds=3)


def _under_writes(bench: Bench, database: str, ours, ids: Ledger, holders: list[Holder]) -> None:
    """The writes rename the very peers that are being checked, from the load's core."""
    subjects = cycle(holders)

    def disturbed() -> float:
        with ThreadPoolExecutor(1) as pool:
            load, started, written = pool.submit(ours), time.monotonic(), 0
            with on_core(CORES[-1]):
                while not load.done():
                    holder = next(subjects)
                    ids.rename(holder.workspace, peer=holder.uid, to=secrets.token_hex(8))
                    written += 1
                    time.sleep(max(0, started + written / WRITES - time.monotonic()))
            expect(written > 0.9 * WRITES * (time.monotonic() - started), "the writer fell behind")
            return load.result()

    work = f"{WORK}, {WRITES} renames a second"
    bench.compare(work, database, disturbed, "itself, no writes", ours, at_least=0.8, rounds=3)


def _under_flood(
    bench: Bench, database: str, ids: Ledger, port: int, pid: int, holders: list[Holder]
) -> None:
    good = [check(holder, holder.key) for holder in holders]
    flood = [
        request
        for holder in holders * 3
        for request in (
            check(holder._replace(peer=secrets.token_hex(12)), holder.key),
            check(holder, holder.key[:-8] + secrets.token_hex(3) + "AA"),
        )
    ]
    calm = partial(wrk.rate, port, good, _seconds(bench), connections=16)
    refusals, queries = [], []

    def flooded() -> float:
        before = _queries(ids)
        with ThreadPoolExecutor(1) as pool:
            bad = pool.submit(wrk.rate, port, flood, _seconds(bench), allow=False, connections=16)
            rate = calm()
        refusals.append(bad.result())
        queries.append((_queries(ids) - before) / _seconds(bench))
        return rate

    work = "Good keys on 16 connections, denied and forged keys on 16"
    bench.compare(work, database, flooded, "itself, no flood", calm, rounds=3)
    bench.on_figure(Figure("Refusals in that flood", database, "/s", refusals))
    bench.on_figure(Figure("Database queries in that flood", database, "/s", queries))
    memory = [peak_megabytes(pid)]
    bench.on_figure(Figure("Server's peak memory after it", database, "MB", memory, at_most=200))


def _queries(ids: Ledger) -> float:
    """PostgreSQL's own count. It lags by up to a second."""
    time.sleep(1.1)
    query = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
    with ids.parts.database.connect() as connection:
        return connection.query(query)[0][0]


def _workers(bench: Bench, url: str, holders: list[Holder]) -> None:
    requests = [check(holder, holder.key) for holder in holders]
    with _serving(url, holders, None) as (one, _), _serving(url, holders, None, 2) as (two, _):
        bench.compare(
            "`GET /v1/check`, two workers, sharing cores with wrk",
            "PostgreSQL",
            partial(wrk.rate, two, requests, _seconds(bench)),
            "itself, one worker",
            partial(wrk.rate, one, requests, _seconds(bench)),
            rounds=3,
        )
