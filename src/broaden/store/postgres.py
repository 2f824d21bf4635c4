"""An event store's database on a PostgreSQL server.

Nothing outlives a transaction, neither a setting nor a prepared statement, so a pooler may stand between.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

from broaden.store.database import LONG_WAIT, Database

# In seconds.
_CONNECT_WAIT = 3
_LOCK_WAIT = 3
_CANCEL_WAIT = 0.5
_ANSWER_WAIT = 5  # for the service, whose statements are all small
_MIGRATION_LOCK = int.from_bytes(b"broaden")


class _NoAnswer(psycopg.OperationalError, TimeoutError):
    pass


class _BoundedConnection(psycopg.Connection):
    """Gives up on a silent server. A frozen one enforces no timeout, and its kernel keeps TCP alive."""

    answer_wait: float = _ANSWER_WAIT

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        start = time.monotonic()
        try:
            return super().wait(gen, *arguments, **{"timeout": self.answer_wait} | options)
        except psycopg.OperationalError:
            if time.monotonic() - start < self.answer_wait:
                raise
            with suppress(psycopg.Error):  # or a query that waits for a lock would keep its process
                self.cancel_safe(timeout=_CANCEL_WAIT)
            self.pgconn.finish()
            raise _NoAnswer(f"no answer in {self.answer_wait:g} seconds") from None


class PostgresDatabase(Database):
    is_file = False

    def __init__(self, url: URL, write: bool) -> None:
        self._url, self._writes, self._answer_wait = url, write, _ANSWER_WAIT if write else LONG_WAIT
        place = {name: url.query[name] for name in url.query.keys() & {"host", "port", "dbname", "service"}}
        self.name = url.set(drivername="postgresql", query=place).render_as_string()
        super().__init__(write)

    def _engine(self, **options: Any) -> Engine:
        engine = create_engine(self._url, pool_pre_ping="poolclass" not in options, **options)
        event.listen(engine, "do_connect", lambda _, __, ___, parameters: self._connect(parameters))
        return engine

    def _connect(self, parameters: dict[str, Any]) -> _BoundedConnection:
        parameters = {"connect_timeout": _CONNECT_WAIT} | parameters
        connection = _BoundedConnection.connect(**parameters, prepare_threshold=None)
        connection.answer_wait = self._answer_wait
        return connection

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with super().connection() as connection:
            _limit_lock_waits(connection, _LOCK_WAIT)
            # The statistics know nothing of a new experiment, so its lists would be joined pair by pair.
            if not self._writes:
                connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
            yield connection

    def _migrate(self, connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        driver.answer_wait = LONG_WAIT
        # Several machines may start at once, and the others wait for the first.
        _limit_lock_waits(connection, LONG_WAIT)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        _limit_lock_waits(connection, _LOCK_WAIT)
        super()._migrate(connection)
        driver.answer_wait = self._answer_wait


def _limit_lock_waits(connection: Connection, seconds: int) -> None:
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{seconds}s'")
