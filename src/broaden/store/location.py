"""Tells event stores from other sources, and reads their locations without ever repeating a password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from broaden.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import URL

_SQLITE_MAGIC = b"SQLite format 3\0"
_URL = re.compile(r"\s*(jdbc:)?(postgres(ql)?(\+\w+)?|sqlite):", re.IGNORECASE)
_KEYWORDS = re.compile(r"(^|[\s;])(host|hostaddr|server|service|dbname|password|pwd)\s*=", re.IGNORECASE)
_CREDENTIALS = re.compile(r"[^\s/\\:]{2,}:[^@]*@")  # user:password@
_FORMS = "postgresql://user:password@host:5432/name, with any @ in the password written as %40"
_POSTGRES = "postgresql+psycopg"


def is_store(source: Any) -> bool:
    """Tell whether `source` is a database's URL or connection string, or a SQLite file."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = os.path.expanduser(source)  # noqa: PTH111
    if not os.path.exists(path):  # noqa: PTH110
        return bool(_URL.match(path) or _KEYWORDS.search(path))
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def database_url(location: str) -> "URL":
    """Return the SQLAlchemy URL for a path, a URL or a libpq connection string."""
    from sqlalchemy import URL, make_url
    from sqlalchemy.exc import ArgumentError

    if not ("://" in location or _URL.match(location) or _CREDENTIALS.match(location)):
        if _KEYWORDS.search(location) and not os.path.exists(location):  # noqa: PTH110
            return URL.create(_POSTGRES, query=_keywords(location))
        return URL.create("sqlite", database=str(Path(location).expanduser()))
    try:
        url = make_url(location.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"a database URL looks like {_FORMS}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in f"{url.host}{url.database}":  # the rest of a password
            raise InputError(f"a database URL looks like {_FORMS}")
        return url.set(drivername=_POSTGRES)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("an event store is a SQLite file or a postgresql:// URL")
    return url


def _keywords(location: str) -> dict[str, str]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        found = {name: str(value) for name, value in conninfo_to_dict(location).items()}
    except ProgrammingError:  # its message may quote the password
        found = {}
    if not found or any(_KEYWORDS.search(found[name]) for name in found.keys() - {"password"}):
        raise InputError(f"a connection string looks like 'host=H dbname=D password=P', or {_FORMS}")
    return found
