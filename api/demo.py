"""The rename story, played for real on an empty ledger."""

from collections.abc import Iterator
from typing import NamedTuple

from idledger.api.facade import Ledger
from idledger.api.keys.decision import Decision


class Check(NamedTuple):
    whose: str
    place: str
    decision: Decision


class Story(NamedTuple):
    steps: list[str | Check]
    """What was done, and what was then decided."""
    old_key: str


def play(ids: Ledger) -> Story:
    for workspace, peers in {"acme": ("alice", "alice-2", "bob"), "globex": ("alice",)}.items():
        ids.create(workspace, actor="demo")
        for peer in peers:
            ids.create(workspace, peer=peer, actor="demo")
    keys = {
        "Alice's old key": ids.mint("acme", peer="alice", version=1),
        "a stranger's key": ids.mint("globex", peer="alice", version=1),
    }

    def check(whose: str, workspace: str, peer: str) -> Check:
        return Check(whose, f"{workspace}/{peer}", ids.check(keys[whose], workspace, peer=peer))

    def steps() -> Iterator[str | Check]:
        yield 'Alice has a key that says {"w": "acme", "p": "alice"}. It never changes.'
        yield check("Alice's old key", "acme", "alice")

        ids.rename("acme", to="acme-corp", reason="the company changed its name", actor="demo")
        yield "The workspace acme is renamed to acme-corp."
        yield check("Alice's old key", "acme-corp", "alice")

        ids.rename("acme-corp", peer="alice", to="alicia", reason="she asked for it", actor="demo")
        yield "The peer alice is renamed to alicia."
        yield check("Alice's old key", "acme-corp", "alicia")

        ids.merge("acme-corp", peer="alicia", into="alice-2", reason="one person", actor="demo")
        yield "The peer alicia is merged into alice-2, her second account."
        yield check("Alice's old key", "acme-corp", "alice-2")

        yield "Nobody else is let in, and she is let in nowhere else."
        yield check("a stranger's key", "acme-corp", "alice-2")
        yield check("Alice's old key", "acme-corp", "bob")
        yield check("Alice's old key", "globex", "alice")

    return Story(list(steps()), keys["Alice's old key"])
