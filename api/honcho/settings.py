"""Honcho's own settings, which say where the ledger is and what signs its keys."""

import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType

import sqlalchemy

from idledger.api.settings import DATABASE_URL, JWT_SECRET, setting
from idledger.ledger.errors import LedgerError

_CONFIG = "src.config"


@dataclass(frozen=True)
class HonchoSettings:
    database_url: str = field(repr=False)
    schema: str
    secret: str | None = field(repr=False)
    refusal: str | None


def refusal_for(vector_store: str) -> str | None:
    """Why no name may change in a Honcho with this vector store, if that is so."""
    if vector_store == "pgvector":
        return None
    return (
        f"Honcho keeps vectors in {vector_store}, in namespaces and attributes made from names, "
        "and this change would orphan them; only VECTOR_STORE_TYPE=pgvector follows it"
    )


def find_honcho() -> bool:
    """Make Honcho's `src` package importable, if the working directory is its folder."""
    found = Path("src/config.py").is_file() and Path("src/deriver").is_dir()
    if found and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    return found


def loaded_config() -> ModuleType | None:
    """Honcho's configuration, if Honcho is in this process."""
    config = sys.modules.get(_CONFIG)
    return config if hasattr(config, "HonchoSettings") else None


def honcho_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise LedgerError(
            "invalid",
            f"cannot import Honcho ({error}): run this in Honcho's folder, "
            "with idledger installed in Honcho's environment",
        ) from error


def read() -> HonchoSettings:
    """As Honcho reads them, in its folder; elsewhere, from the environment."""
    if find_honcho():
        own = honcho_module(_CONFIG).settings
        url, schema, secret = own.DB.CONNECTION_URI, own.DB.SCHEMA, own.AUTH.JWT_SECRET
        vector_store = own.VECTOR_STORE.TYPE
    else:
        url = setting("DB_CONNECTION_URI") or setting(DATABASE_URL)
        schema = setting("DB_SCHEMA") or "public"
        secret = setting("AUTH_JWT_SECRET")
        vector_store = setting("VECTOR_STORE_TYPE") or "pgvector"
    if not url:
        raise LedgerError("invalid", "run this in Honcho's folder, or set DB_CONNECTION_URI")
    if (ours := setting(DATABASE_URL)) and _database(ours) != _database(url):
        raise _disagreement(DATABASE_URL, "DB_CONNECTION_URI")
    if secret and setting(JWT_SECRET) not in (None, secret):
        raise _disagreement(JWT_SECRET, "AUTH_JWT_SECRET")
    return HonchoSettings(url, schema, secret or setting(JWT_SECRET), refusal_for(vector_store))


def _database(text: str) -> tuple[object, ...]:
    """What tells one database from another. The driver and the user do not."""
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        return (text,)
    return url.host or url.query.get("host"), url.port or 5432, url.database


def _disagreement(ours: str, theirs: str) -> LedgerError:
    return LedgerError("invalid", f"{ours} disagrees with Honcho's {theirs}: unset it, or match it")
