"""The rename story, played for real on an empty ledger."""

from dataclasses import dataclass

from idledger.api.facade import Ledger

_HERS = "Alice's old key"
_STRANGERS = "a stranger's key"


@dataclass(frozen=True)
class Check:
    key: str
    """Whose it is."""
    workspace: str
    peer: str
    allowed: bool


@dataclass(frozen=True)
class Step:
    """What was done, and what the verifier then said."""

    text: str
    checks: list[Check]


@dataclass(frozen=True)
class Story:
    steps: list[Step]
    old_key: str


def play(ids: Ledger) -> Story:
    for workspace, peers in {"acme": ("alice", "alice-2", "bob"), "globex": ("alice",)}.items():
        ids.create(workspace, actor="demo")
        for peer in peers:
            ids.create(workspace, peer=peer, actor="demo")
    keys = {
        _HERS: ids.mint("acme", peer="alice", version=1),
        _STRANGERS: ids.mint("globex", peer="alice", version=1),
    }
    steps: list[Step] = []

    def tell(text: str, *tries: tuple[str, str, str]) -> None:
        checks = [Check(k, w, p, ids.check(keys[k], w, peer=p).allowed) for k, w, p in tries]
        steps.append(Step(text, checks))

    tell(
        'Alice\'s key says {"w": "acme", "p": "alice"}. It never changes.', (_HERS, "acme", "alice")
    )

    ids.rename("acme", to="acme-corp", reason="the company changed its name", actor="demo")
    tell("The workspace acme is renamed to acme-corp.", (_HERS, "acme-corp", "alice"))

    ids.rename("acme-corp", peer="alice", to="alicia", reason="she asked for it", actor="demo")
    tell("The peer alice is renamed to alicia.", (_HERS, "acme-corp", "alicia"))

    ids.merge("acme-corp", peer="alicia", into="alice-2", reason="one person", actor="demo")
    tell("The peer alicia is merged into her other account.", (_HERS, "acme-corp", "alice-2"))

    tell(
        "Nobody else gets in, and she gets in nowhere else.",
        (_STRANGERS, "acme-corp", "alice-2"),
        (_HERS, "acme-corp", "bob"),
        (_HERS, "globex", "alice"),
    )
    return Story(steps, keys[_HERS])
