"""`check` in process."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from idledger.api import Ledger, connect
from scripts.benchmarks.harness import Bench, Figure, expect, seconds
from scripts.benchmarks.plain_verifier import FourLookups, compare_strings
from scripts.benchmarks.world import Holder, populate
from tests.support import SECRET

PLAIN = "PyJWT, pydantic and string comparison"


def run(bench: Bench) -> None:
    for database in bench.databases:
        with bench.database(database) as url, connect(url, secret=SECRET) as ids:
            _run(bench, database, url, populate(ids, bench.size(10_000)))


def _run(bench: Bench, database: str, url: str, holders: list[Holder]) -> None:
    lookups = FourLookups(url, holders)

    def on_new_verifier(warm_up: Callable[[Ledger], object]) -> float:
        with connect(url, secret=SECRET) as ids:
            warm_up(ids)
            return rate(ids, holders)

    def learn_names(ids: Ledger) -> None:
        admin = ids.mint(admin=True)
        for holder in holders:
            ids.check(admin, holder.workspace, peer=holder.peer)
            ids.check(admin, holder.workspace, peer=holder.first_name)

    def plain() -> float:
        return _peer_rate(compare_strings, [(h.plain_key, h.workspace, h.peer) for h in holders])

    with connect(url, secret=SECRET) as warm:
        rate(warm, holders)
        for mine, other in pairwise(sorted(holders, key=lambda holder: holder.workspace)[:200]):
            wrong = (other.name_key, mine.workspace, mine.peer)
            expect(not warm.check(*wrong[:2], peer=mine.peer), "a sibling's key")
            expect(not compare_strings(*wrong) and not lookups.on_driver(*wrong), "a peer allowed")
        bench.compare(
            f"`check`, known token, {len(holders):,} keys",
            database, lambda: rate(warm, holders * 20), PLAIN, plain, at_least=20,
        )  # fmt: skip
    bench.compare(
        "`check`, new token, names cached",
        database, lambda: on_new_verifier(learn_names), PLAIN, plain, at_least=0.8, rounds=3,
    )  # fmt: skip
    asks = [(h.name_key, h.workspace, h.peer) for h in holders]
    peers = {
        "four SQL lookups through SQLAlchemy": partial(_peer_rate, lookups.through_core, asks),
        "four SQL lookups on a bare cursor": partial(_peer_rate, lookups.on_driver, asks),
    }
    rates = bench.sample({"ours": lambda: on_new_verifier(lambda ids: None)} | peers, 3)
    for peer in peers:
        work = "`check`, new token, peer's names not cached"
        bench.on_figure(Figure(work, database, "/s", rates["ours"], peer, rates[peer], 2))
    lookups.close()


def rate(ids: Ledger, holders: list[Holder]) -> float:
    # A server gets each key as a new string, whose hash is not known yet.
    asks = [(h.key.encode().decode(), h.workspace, h.peer, h.uid) for h in holders]

    def work() -> None:
        for key, workspace, peer, uid in asks:
            target = ids.check(key, workspace, peer=peer).target
            if target is None or target.peer_uid != uid:
                expect(False, f"the key of {workspace}/{peer} did not reach it")

    return len(asks) / seconds(work)


def _peer_rate(check: Callable[[str, str, str], bool], asks: list[tuple[str, str, str]]) -> float:
    return len(asks) / seconds(lambda: expect(all(check(*ask) for ask in asks), "a peer denied"))
