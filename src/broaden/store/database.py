"""Connections, transactions and migrations, as far as SQLite and PostgreSQL have them in common."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, Table, inspect, text
from sqlalchemy.exc import DBAPIError

from broaden.errors import InputError
from broaden.store.schema import VERSION, VERSION_TABLE

MIGRATIONS = Path(__file__).parent / "migrations"
LONG_WAIT = 600  # seconds, for a migration or a query over the whole store
_ROWS_A_STATEMENT = 1000


class StoreError(InputError):
    """The database cannot be reached, or has refused."""


class Database:
    """Any number of threads may share one. Every wait is bounded, and ends in a `StoreError`."""

    name: str  # for messages; it holds no password
    is_file: bool

    def __init__(self, write: bool) -> None:
        self.write_failed = False  # stays set until someone has seen that writing works again
        self._pool = self._engine(pool_use_lifo=True)  # the last one used has its pages at hand
        self._unpooled = self._engine(poolclass=NullPool, isolation_level="AUTOCOMMIT")
        self._readers: dict[int, Connection] = {}
        try:
            self.version = self._stored_version(write)
            if write:
                self._prepare_to_write()
        except BaseException:
            self.close()
            raise

    def _engine(self, **options: Any) -> Engine:
        raise NotImplementedError

    def _stored_version(self, may_be_new: bool) -> int:
        with self.connection() as connection:
            version = 0
            if inspect(connection).has_table(VERSION_TABLE):
                version = int(connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) or 0)
        if not version and not may_be_new:
            raise InputError(f"{self.name} is a database, but not one that `broaden serve` has written to")
        if version > int(VERSION):
            raise InputError(
                f"{self.name} has schema version {version}, and this broaden reads {VERSION}; upgrade broaden"
            )
        return version

    def _prepare_to_write(self) -> None:
        if self.version < int(VERSION):
            with self.transaction() as connection:
                self._migrate(connection)
            self.version = int(VERSION)

    def _migrate(self, connection: Connection) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")

    def rows(self, statement: Any, values: dict[str, Any] | None = None, retry: bool = True) -> Sequence[Any]:
        """Run a small query, on a connection that this thread keeps."""
        thread = threading.get_ident()
        try:
            if (connection := self._readers.get(thread)) is None:
                connection = self._readers[thread] = self._unpooled.connect()
            return connection.execute(statement, values).all()
        except DBAPIError as error:
            if broken := self._readers.pop(thread, None):
                broken.close()
            if retry and error.connection_invalidated and not isinstance(error.orig, TimeoutError):
                return self.rows(statement, values, retry=False)  # the server may only have restarted
            raise self._error(error.orig) from None

    def chunks(self, query: Any, size: int, values: dict[str, Any] | None = None) -> Iterator[Sequence[Any]]:
        """Yield a large query's rows, `size` at a time and all from one snapshot."""
        with self.connection() as connection:
            yield from connection.execute(query, values, execution_options={"yield_per": size}).partitions()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Borrow a connection from the pool."""
        try:
            with self._pool.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._error(error.orig) from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Write all or nothing. It is on disk when the block ends."""
        try:
            with self._writer() as connection:
                yield connection
                # After its own `commit` has failed, SQLAlchemy would pool the connection without a rollback.
                connection.exec_driver_sql("COMMIT")
            self.check_in_place()
        except StoreError:
            self.write_failed = True
            raise

    def _writer(self) -> AbstractContextManager[Connection]:
        """Borrow a connection whose statements are all in one transaction."""
        return self.connection()

    def check_in_place(self) -> None:
        """Raise if what is written now would not be found after a restart."""

    def erase_deleted(self) -> bool:
        """Remove deleted rows from the disk, as far as a client can. False if it must be tried again."""
        return True

    def _error(self, cause: object) -> StoreError:
        return StoreError(f"the event store {self.name}: {str(cause).strip().splitlines()[0]}")

    def close(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()
        self._pool.dispose()


def insert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], key: str = "") -> int:
    """Insert rows of plain values that share their columns, and return how many were written.

    A row that is there already is skipped or, if the unique column is given as `key`, updated.
    SQLAlchemy's own insert takes several times as long, and holds the GIL meanwhile.
    """
    if not rows:
        return 0
    names, mark = list(rows[0]), "?" if connection.dialect.paramstyle == "qmark" else "%s"
    columns, slots = ", ".join(f'"{name}"' for name in names), f"({', '.join([mark] * len(names))})"
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names if name != key)
    conflict = f"({key}) DO UPDATE SET {changes}" if key else "DO NOTHING"
    into, written = f"INSERT INTO {table.name} ({columns})", 0
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        part = rows[start : start + _ROWS_A_STATEMENT]
        sql = f"{into} VALUES {', '.join([slots] * len(part))} ON CONFLICT {conflict}"
        values = tuple([row[name] for row in part for name in names])
        written += connection.exec_driver_sql(sql, values).rowcount
    return written
