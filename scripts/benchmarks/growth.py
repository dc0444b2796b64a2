"""A million entities against a thousand; and replay, verify and export of their log."""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from pathlib import Path
from subprocess import check_output
from typing import NamedTuple

from idledger.api import Ledger, connect
from idledger.projections.pages import cursor_for
from scripts.benchmarks.harness import Bench, Figure, expect, seconds
from scripts.benchmarks.processes import idledger
from scripts.benchmarks.stock import Stock
from scripts.benchmarks.writes import batch_rows, save_in_batches
from tests.support import SECRET, host_key

SAMPLES = 200
LONG_LIFE = 10_000
_fresh = count()


class Grown(NamedTuple):
    """One workspace, so that its list and its scope are as large as the ledger."""

    url: str
    ids: Ledger
    peers: int

    def some(self) -> list[str]:
        return [peer_name(number) for number in random.sample(range(self.peers), SAMPLES)]


def peer_name(number: int) -> str:
    return f"user-{number * 7919 % 10**7:07}"  # Not in order of creation, as real names are not.


def run(bench: Bench) -> None:
    for database in bench.databases:
        with (
            bench.database(database) as small_url,
            bench.database(database) as large_url,
            connect(small_url, secret=SECRET) as few,
            connect(large_url, secret=SECRET) as many,
        ):
            small, large = Grown(small_url, few, 1000), Grown(large_url, many, bench.size(10**6))
            _fill(small)
            _fill(large)
            for work, trial in _SCALING.items():
                bench.compare(
                    f"{work}, {large.peers:,} entities",
                    database,
                    partial(trial, large),
                    "itself, 1,000 entities",
                    partial(trial, small),
                    unit="ms",
                    at_most=2,
                    rounds=3,
                )
            _audit(bench, database, large)
            _recovery(bench, database, large)
            memory = partial(_verifier_memory, large, bench.size(150_000))
            work = f"A verifier's peak memory after {bench.size(150_000):,} keys"
            bench.measure(work, database, memory, unit="MB", at_most=200, rounds=1)


def _fill(grown: Grown) -> None:
    grown.ids.create("acme")
    rows = ({"op": "create", "workspace": "acme", "peer": peer_name(n)} for n in range(grown.peers))
    renames = (
        {"op": "rename", "workspace": "acme", "peer": peer_name(n), "to": f"renamed-{n}"}
        for n in range(0, grown.peers, 5)
    )
    for part in (rows, renames):
        while batch := list(islice(part, 100_000)):
            grown.ids.apply(batch)
    with grown.ids.parts.database.connect() as connection:
        if connection.dialect.name == "postgresql":  # As autovacuum would have, at leisure.
            connection.allow(600)
            connection.query("VACUUM ANALYZE")


def _each(work: Callable[[str], object], names: list[str]) -> float:
    return 1000 * seconds(lambda: expect(all(map(work, names)), "in a large ledger")) / len(names)


def _check(grown: Grown) -> float:
    names = grown.some()
    keys = {name: host_key(time.time(), w="acme", p=name) for name in names}
    with connect(grown.url, secret=SECRET) as ids:
        for _ in range(10):  # The connection is warm; only the names are not.
            ids.check(keys[names[0]], "acme", peer=f"nobody-{next(_fresh)}")
        return _each(lambda name: ids.check(keys[name], "acme", peer=name), names)


def _rename(grown: Grown) -> float:
    def rename(name: str) -> bool:
        return name in grown.ids.rename("acme", peer=name, to=f"new-{next(_fresh)}").aliases

    return _each(rename, grown.some())


def _history(grown: Grown) -> float:
    return _each(lambda name: grown.ids.history("acme", peer=name)[0].name == name, grown.some())


def _last_page(grown: Grown) -> float:
    cursor = cursor_for(sorted(map(peer_name, range(grown.peers)))[-90])

    def is_last(_: str) -> bool:
        page = grown.ids.list("acme", cursor=cursor)
        return page.next is None and len(page) > 20

    return _each(is_last, grown.some())


def _start_up(grown: Grown) -> float:
    def start(name: str) -> bool:
        with connect(grown.url) as ids:
            return ids.resolve("acme", peer=name).kind == "peer"

    return _each(start, grown.some()[:20])


_SCALING = {
    "Uncached check": _check,
    "History": _history,
    "Last page of a list": _last_page,
    "Rename": _rename,
    "`connect` and one `resolve`": _start_up,
}


def _audit(bench: Bench, database: str, grown: Grown) -> None:
    ids, renames = grown.ids, bench.size(LONG_LIFE)
    then = ids.history("acme", peer=peer_name(grown.peers - 1))[0].at
    uid = ids.create("acme", peer="restless").uid
    ids.apply(
        {"op": "rename", "workspace": "acme", "peer": uid, "to": f"restless-{number}"}
        for number in range(renames)
    )
    reads: dict[str, tuple[Callable[[str], object], int, float | None]] = {
        "History": (lambda name: ids.history("acme", peer=name)[0].name == name, 50, 20),
        "As of a time": (lambda name: ids.resolve("acme", peer=name, at=then).name == name, 50, 20),
        "Search": (lambda name: ids.search(name[3:].upper())[0].name == name, 3, 250),
        f"First page of a history of {renames:,} events": (
            lambda _: len(ids.history("acme", peer=uid, limit=100)) == 100, 3, 20,
        ),
        f"Story of {renames:,} events": (
            lambda _: len(ids.story("acme", peer=uid).names) > renames, 1, None,
        ),
    }  # fmt: skip
    for work, (read, times, goal) in reads.items():
        trial = partial(lambda read, times: _each(read, grown.some()[:times]), read, times)
        bench.measure(f"{work}, large ledger", database, trial, unit="ms", at_most=goal, rounds=3)


def _recovery(bench: Bench, database: str, grown: Grown) -> None:
    """Through the command line, so the rates include its start-up."""
    head = json.loads(idledger(grown.url, "verify", "--json").output)
    events, memory = head["events"], {}

    def rate(*command: object) -> float:
        ran = idledger(grown.url, *command, "--json")
        expect(json.loads(ran.output)["head"] == head["head"], f"the head after {command[0]}")
        memory.setdefault(command[0], []).append(ran.megabytes)
        return events / ran.seconds

    def export() -> float:
        with tempfile.TemporaryDirectory() as folder:
            per_second = rate("export", path := Path(folder, "log.jsonl"))
            with path.open("rb") as lines:
                expect(sum(1 for _ in lines) >= events, "the export's length")
            return per_second

    with bench.database(database) as url, Stock(url) as stock:
        sample = bench.size(5000)  # Its rate is steady, and the whole log would take many minutes.
        save_in_batches(stock, list(batch_rows(sample)))

        def project() -> float:
            stock.forget()
            took = seconds(lambda: list(iter(stock.follow, 0)))
            expect(stock.names() == sample, "the stock projection")
            return sample / took

        trials = {"replay": partial(rate, "replay"), "verify": partial(rate, "verify")}
        rates = bench.sample(trials | {"export": export, "stock": project}, 2)
    expect(grown.ids.resolve("acme", peer=peer_name(0)), "a name after replay")
    peer, work = f"stock per-event projection (on {sample:,})", f"Replay of {events:,} events"
    bench.on_figure(Figure(work, database, "/s", rates["replay"], peer, rates["stock"], 30))
    for name in ("verify", "export"):
        figure = Figure(
            f"`{name}`", database, "/s", rates[name], "itself, replay", rates["replay"], 1
        )
        bench.on_figure(figure)
    for name, peaks in memory.items():
        bench.on_figure(Figure(f"Peak memory of `{name}`", database, "MB", peaks, at_most=300))


_VERIFIER = """
import os, sys, time, jwt
from idledger.api import connect
with connect(sys.argv[1], secret=sys.argv[2]) as ids:
    for name in sys.stdin.read().split():
        key = jwt.encode({"iat": int(time.time()), "w": "acme", "p": name}, sys.argv[2])
        ids.check(key, "acme", peer=name).require()
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def _verifier_memory(grown: Grown, keys: int) -> float:
    names = " ".join(map(peer_name, range(keys)))
    command = [sys.executable, "-c", _VERIFIER, grown.url, SECRET]
    return int(check_output(command, input=names, text=True)) / 1024
