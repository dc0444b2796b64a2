"""Tenures: the periods in which a name had one owner. A name key belongs to one of them."""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeGuard

from idledger.ledger.events import Event, Named, Released

SKEW = 1.0
"""Seconds allowed for a minter's clock difference plus the time that a release takes to commit."""

LEAD = 2.0
"""Seconds by which a rename's tenure starts early: the skew, and `t` being cut to whole seconds."""

LEASE = 0.25
"""Seconds for which a verifier trusts its cache without asking the log."""


class Tenure(NamedTuple):
    number: int
    owner: str
    since: float
    until: float
    claimed: int
    """The position of the event that began it."""
    released: int | None
    """The position of its release. None while it is held, and if a survivor took the name."""


def fence_after(moment: float) -> float:
    """The first whole second that no key minted by `moment` can carry."""
    return math.floor(moment + SKEW) + 1


def turns_tenure(event: Event) -> TypeGuard[Named | Released]:
    """Whether the event begins or ends a tenure of its name."""
    return vars(event).get("tenure") is not None  # Much quicker than isinstance on a model.


def after(last: Tenure | None, event: Named | Released) -> Tenure:
    """A name's latest tenure once this event has happened."""
    if isinstance(event, Named) and event.tenure is not None:
        since = event.since.timestamp() if event.since else -math.inf
        return Tenure(event.tenure, event.uid, since, math.inf, event.position, None)
    if isinstance(event, Released) and last is not None:
        return last._replace(until=event.fence.timestamp(), released=event.position)
    raise ValueError(f"event {event.position} neither begins nor ends a tenure")


def tenures_from(events: Iterable[Named | Released]) -> tuple[Tenure, ...]:
    """One name's tenures, oldest first, from its claims and releases in any order."""
    tenures: list[Tenure] = []
    for event in sorted(events, key=lambda event: event.position):
        last = tenures.pop() if tenures else None
        latest = after(last, event)
        if last is not None and last.number != latest.number:
            tenures.append(last._replace(until=min(last.until, latest.since)))
        tenures.append(latest)
    return tuple(tenures)
