"""The story of an entity, and the story of a name."""

from dataclasses import dataclass

from idledger.ledger.errors import LedgerError
from idledger.ledger.names import Address, Kind, quoted, scope_of
from idledger.projections.entities import Entity
from idledger.projections.past import Past
from idledger.projections.periods import MergePeriod, NamePeriod


@dataclass(frozen=True)
class Story:
    """An entity, with the peers that are merged into it. Periods are oldest first."""

    entity: Entity
    members: dict[str, str]
    """The last live name of each, by uid. The entity comes first."""
    names: list[NamePeriod]
    merges: list[MergePeriod]
    """Each merge that one of them took part in, also those since undone."""


@dataclass(frozen=True)
class NameStory:
    """Who held a name when. Periods are oldest first."""

    kind: Kind
    name: str
    periods: list[NamePeriod]
    holders: dict[str, Entity]
    """The entity that each holder's uid leads to now."""


def of_entity(past: Past, kind: Kind, workspace_uid: str, uid: str) -> Story:
    periods = past.periods(uid)
    members = {member: periods.called[member] for member in periods.family(uid)}
    return Story(
        past.entity(kind, workspace_uid, uid),
        members,
        [period for period in periods.names if period.uid in members],
        [m for m in periods.merges if m.began.uid in members or m.began.into_uid in members],
    )


def of_name(past: Past, address: Address, workspace_uid: str, within: str | None) -> NameStory:
    """With `within`, other workspaces that held the name are left out."""
    _, kind, name = address
    scope = scope_of(kind, workspace_uid)
    turns = [turn for turn in past.turns(scope, name) if within in (None, turn.workspace_uid)]
    if not turns:
        raise LedgerError("not_found", f"no {kind} has ever had the name {quoted(name)}")
    survivors = {turn.uid: past.survivor(turn.uid) for turn in turns}
    periods = past.periods(*set(survivors.values()))
    return NameStory(
        kind,
        name,
        [period for period in periods.names if period.name == name],
        {
            holder: past.entity(kind, workspace_uid or holder, survivor)
            for holder, survivor in survivors.items()
        },
    )
