"""Routes that read and change one entity."""

from typing import Annotated, Any

from fastapi import Query, Response

from idledger.api.http.access import Access, Auditor, Ids, Key, permitted
from idledger.api.http.problems import refusals
from idledger.api.http.routing import api_router, entity_route
from idledger.api.http.schemas import (
    MAX_VERSION,
    Alias,
    Change,
    Create,
    Cursor,
    EntityPage,
    Limit,
    Merge,
    Rename,
    Unmerge,
)
from idledger.api.keys.permissions import Action
from idledger.ledger.commands import MAX_REASON, Command, Op
from idledger.ledger.names import Address
from idledger.ledger.previews import Preview
from idledger.projections.entities import Entity
from idledger.projections.pages import DEFAULT_PAGE, Page

router = api_router("entities")

Reader = Annotated[Access, permitted("read")]
Commander = Annotated[Access, permitted("command")]
At = Annotated[
    str | None, Query(description="As of this ISO 8601 time or log position, instead of now.")
]

CONFLICT = refusals(409)
CREATES: dict[str, Any] = {
    "collection": True,
    "status_code": 201,
    "response_description": "Created.",
    "responses": CONFLICT | {200: {"model": Entity, "description": "That name is already live."}},
}


def action_for(command: Command) -> Action:
    return "command_workspace" if command.address.kind == "workspace" else "command"


def _execute(access: Access, command: Command) -> tuple[Entity, bool]:
    access.require(action_for(command))
    return access.ids.execute(command, access.permit.actor)


def _command(access: Access, op: Op, to: str | None, body: Change) -> Command:
    return Command(
        op, access.address, to, expected_version=body.expected_version, reason=body.reason
    )


def _create(access: Access, address: Address, body: Create, response: Response) -> Entity:
    entity, created = _execute(access, Command("create", address, uid=body.uid, reason=body.reason))
    response.status_code = 201 if created else 200
    return entity


@entity_route(router, "POST", "", "create_{kind}", kinds=["workspace"], **CREATES)
def create_workspace(
    access: Annotated[Access, permitted("command_workspace")], body: Create, response: Response
) -> Entity:
    """Create a workspace, or return the one whose live name this is."""
    return _create(access, Address.of(body.id), body, response)


@entity_route(router, "POST", "", "create_{kind}", kinds=["peer"], **CREATES)
def create_peer(access: Commander, body: Create, response: Response) -> Entity:
    """Create a peer, or return the one whose live name this is."""
    return _create(access, Address.of(access.address.workspace, peer=body.id), body, response)


@entity_route(router, "POST", "", "create_{kind}", kinds=["session"], **CREATES)
def create_session(access: Commander, body: Create, response: Response) -> Entity:
    """Create a session, or return the one whose live name this is."""
    return _create(access, Address.of(access.address.workspace, session=body.id), body, response)


@entity_route(router, "GET", "", "list_{kind}s", kinds=["workspace"], collection=True)
def list_workspaces(
    ids: Ids, access: Auditor, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
) -> EntityPage:
    """Live workspaces. A key that is tied to one sees only that one."""
    if access.workspace is not None:
        return EntityPage.of(Page([ids.resolve(access.workspace)]))
    return EntityPage.of(ids.list(limit=limit, cursor=cursor))


@entity_route(router, "GET", "", "list_{kind}s", kinds=["peer"], collection=True)
def list_peers(
    ids: Ids, access: Auditor, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
) -> EntityPage:
    """A workspace's live peers."""
    return EntityPage.of(ids.list(access.workspace, kind="peer", limit=limit, cursor=cursor))


@entity_route(router, "GET", "", "list_{kind}s", kinds=["session"], collection=True)
def list_sessions(
    ids: Ids, access: Auditor, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
) -> EntityPage:
    """A workspace's live sessions."""
    return EntityPage.of(ids.list(access.workspace, kind="session", limit=limit, cursor=cursor))


@entity_route(router, "GET", "", "get_{kind}")
def get(access: Reader, at: At = None) -> Entity:
    """The entity that a live name, an alias or a uid leads to."""
    if at is not None:
        access.require("audit")
    workspace = access.address.workspace
    return access.ids.resolve(workspace, peer=access.peer, session=access.session, at=at)


@router.get("/v1/resolve", responses=refusals(410))
def resolve(
    ids: Ids,
    key: Key,
    workspace: Annotated[str, Query(min_length=1, examples=["acme"])],
    peer: Annotated[str | None, Query(examples=["ana@example.com"])] = None,
    session: str | None = None,
    at: At = None,
) -> Entity:
    """Get an entity by a name that does not fit a path."""
    return get(Access.granted(ids, key, "read", workspace, peer, session), at)


@entity_route(router, "POST", "/rename", "rename_{kind}", responses=CONFLICT)
def rename(access: Commander, body: Rename) -> Entity:
    """Give it a new live name. The old one becomes an alias, and every key goes on working."""
    return _execute(access, _command(access, "rename", body.to, body))[0]


@entity_route(router, "POST", "/merge", "merge_{kind}", kinds=["peer"], responses=CONFLICT)
def merge(ids: Ids, access: Auditor, body: Merge) -> Entity | Preview:
    """Lead its names, uid and keys to another peer. Answers with that survivor, or a preview."""
    command = _command(access, "merge", body.into, body)
    return ids.preview(command) if body.dry_run else _execute(access, command)[0]


@entity_route(router, "POST", "/unmerge", "unmerge_{kind}", kinds=["peer"], responses=CONFLICT)
def unmerge(ids: Ids, access: Auditor, body: Unmerge = Unmerge()) -> Entity | Preview:  # noqa: B008
    """Give a merged peer back its uid, keys and names. Answers with it, or a preview."""
    command = _command(access, "unmerge", body.to, body)
    return ids.preview(command) if body.dry_run else _execute(access, command)[0]


@entity_route(router, "POST", "/aliases", "add_{kind}_alias", responses=CONFLICT)
def add_alias(access: Commander, body: Alias) -> Entity:
    """Let it be found by one more name, which may be any printable text."""
    return _execute(access, _command(access, "alias", body.name, body))[0]


@entity_route(router, "POST", "/release", "release_{kind}_alias", responses=CONFLICT)
def release_alias(access: Commander, body: Alias) -> Entity:
    """Free one of its aliases for others. Keys minted for that name stay with this entity."""
    return _execute(access, _command(access, "release", body.name, body))[0]


@entity_route(router, "DELETE", "", "delete_{kind}", status_code=204, responses=CONFLICT)
def delete(
    access: Commander,
    release: Annotated[bool, Query(description="Also free its names for others.")] = False,
    expected_version: Annotated[int | None, Query(ge=0, le=MAX_VERSION)] = None,
    reason: Annotated[str | None, Query(max_length=MAX_REASON)] = None,
) -> None:
    """End it and its keys. A workspace takes its peers and sessions with it. History stays."""
    command = Command(
        "delete", access.address, release=release, expected_version=expected_version, reason=reason
    )
    _execute(access, command)
