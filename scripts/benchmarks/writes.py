"""Creates and renames: alone, in a crowd and in a batch. Each trial has a new database."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from idledger.api import connect
from scripts.benchmarks.harness import Bench, Figure, expect, seconds
from scripts.benchmarks.stock import Peer, Stock

STOCK = "stock eventsourcing and its projection"
CROWD = 32


def run(bench: Bench) -> None:
    for database in bench.databases:
        for callers, work, goal in ((1, "one caller", 2), (CROWD, f"{CROWD} callers", 5)):
            peers = bench.size(800 if callers == 1 else 1600)
            bench.compare(
                f"Create and rename, {work}",
                database,
                partial(_ours, bench, database, callers, peers),
                STOCK,
                partial(_stock, bench, database, callers, peers),
                at_least=goal,
            )
        bench.measure(
            f"Stock eventsourcing, {CROWD} threads, no projection",
            database,
            partial(_stock, bench, database, CROWD, bench.size(1600), projected=False),
            unit="/s",
            rounds=2,
        )
        count = bench.size(100_000)
        bench.compare(
            f"`apply`, {count:,} commands",
            database,
            partial(_our_batch, bench, database, count),
            "stock eventsourcing in batches, no projection",
            partial(_stock_batches, bench, database, count),
            at_least=2,
            rounds=3,
        )
        _long_history(bench, database)


def _among(callers: int, peers: int, work: Callable[[int], None]) -> None:
    def share(first: int) -> None:
        for number in range(first, peers, callers):
            work(number)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(share, range(callers)))


def _ours(bench: Bench, database: str, callers: int, peers: int) -> float:
    with bench.database(database) as url, connect(url) as ids:
        ids.create("acme")

        def work(number: int) -> None:
            made = ids.create("acme", peer=f"old-{number}")
            renamed = ids.rename("acme", peer=made.name, to=f"new-{number}")
            expect((renamed.uid, renamed.aliases) == (made.uid, [made.name]), "a rename")

        return 2 * peers / seconds(lambda: _among(callers, peers, work))


def _stock(bench: Bench, database: str, callers: int, peers: int, projected: bool = True) -> float:
    """A lone caller projects its own events. A crowd leaves that to a follower, and never waits."""
    with bench.database(database) as url, Stock(url, callers) as stock:
        then = stock.project if callers == 1 else lambda *_: None

        def work(number: int) -> None:
            uid = stock.create("acme", f"old-{number}", then)
            expect(stock.rename(uid, f"new-{number}", then) == f"new-{number}", "a stock rename")

        def follow() -> None:
            while projected and callers > 1 and stock.projected < 2 * peers:
                if not stock.follow():
                    time.sleep(0.005)

        def both() -> None:
            with ThreadPoolExecutor(1) as follower:
                following = follower.submit(follow)
                _among(callers, peers, work)
                following.result()

        took = seconds(both)
        expect(stock.names() == (2 * peers if projected else 0), "the stock projection")
        return 2 * peers / took


def batch_rows(count: int) -> Iterator[dict[str, str]]:
    """Workspaces of a thousand commands each: four creates to one rename."""
    for number in range(count):
        workspace, step = f"team-{number // 1000}", number % 1000
        if step == 0:
            yield {"op": "create", "workspace": workspace}
        elif step % 5:
            yield {"op": "create", "workspace": workspace, "peer": f"user-{number}"}
        else:
            peer = f"user-{number - 1}"
            yield {"op": "rename", "workspace": workspace, "peer": peer, "to": f"new-{peer}"}


def _our_batch(bench: Bench, database: str, count: int) -> float:
    rows = list(batch_rows(count))
    with bench.database(database) as url, connect(url) as ids:
        applied = []
        took = seconds(lambda: applied.extend(ids.apply(rows)))
        expect([a.id for a in applied] == [_name_after(row) for row in rows], "apply")
        expect(ids.resolve("team-0", peer="user-4").name == "new-user-4", "apply's projections")
        return count / took


def _name_after(row: dict[str, str]) -> str:
    return row.get("to") or row.get("peer") or row["workspace"]


def save_in_batches(stock: Stock, rows: list[dict[str, str]]) -> None:
    for start in range(0, len(rows), 1000):
        peers: list[Peer] = []
        for row in rows[start : start + 1000]:
            if row["op"] == "create":
                peers.append(Peer(row["workspace"], _name_after(row)))
            else:
                peers[-1].rename(row["to"])
        stock.app.save(*peers)


def _stock_batches(bench: Bench, database: str, count: int) -> float:
    rows = list(batch_rows(count))
    with bench.database(database) as url, Stock(url) as stock:
        took = seconds(lambda: save_in_batches(stock, rows))
        expect(stock.app.recorder.max_notification_id() == count, "stock batches")
        return count / took


def _long_history(bench: Bench, database: str) -> None:
    count, each = bench.size(10_000), bench.size(500)
    with bench.database(database) as url, connect(url) as ids:
        ids.create("acme")
        old = ids.create("acme", peer="old").uid
        ids.apply(
            {"op": "rename", "workspace": "acme", "peer": old, "to": f"old-{n}"}
            for n in range(count)
        )
        numbers = iter(range(10**9))

        def rename(uids: list[str]) -> float:
            def work() -> None:
                for uid in uids:
                    name = f"name-{next(numbers)}"
                    expect(ids.rename("acme", peer=uid, to=name).name == name, "a rename")

            return 1000 * seconds(work) / len(uids)

        def first() -> float:
            return rename([ids.create("acme", peer=f"p{next(numbers)}").uid for _ in range(each)])

        both = bench.sample({"late": lambda: rename([old] * each), "first": first}, 3)
        work = f"Rename after {count:,} renames"
        bench.on_figure(
            Figure(
                work, database, "ms", both["late"], "itself, first rename", both["first"], None, 2
            )
        )
