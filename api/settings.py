"""Settings come from the environment, or else from `.env` in the working directory."""

import getpass
import os

from dotenv import dotenv_values

DATABASE_URL = "IDLEDGER_DATABASE_URL"
JWT_SECRET = "IDLEDGER_JWT_SECRET"  # noqa: S105 - the setting's name
DEFAULT_DATABASE_URL = "sqlite:///idledger.db"
ENV_FILE = ".env"


def setting(name: str) -> str | None:
    return os.environ.get(name) or dotenv_values(ENV_FILE, encoding="utf-8-sig").get(name) or None


def database_url() -> str:
    return setting(DATABASE_URL) or DEFAULT_DATABASE_URL


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user need not have a name.
        return f"uid:{os.getuid()}"
