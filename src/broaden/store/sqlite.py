"""An event store's database in a SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from broaden.errors import InputError
from broaden.store.database import LONG_WAIT, Database, StoreError

_OLDEST = (3, 35)  # for RETURNING
_LOCK_WAIT = 5  # seconds
_CHECKPOINT_WAIT = 0.05  # writers wait as long as a checkpoint does
_LOCKED = "database is locked"  # as SQLite says it


class SqliteDatabase(Database):
    is_file = True

    def __init__(self, url: URL, write: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise InputError(
                f"an event store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}; "
                "upgrade it, or use PostgreSQL"
            )
        self.name = str(url.database)
        if not Path(self.name).exists():
            if not write:
                raise InputError(f"{self.name}: no such file")
            Path(self.name).touch(0o600)  # it will hold what people did
        self._path = os.path.realpath(self.name)
        self._write_lock = threading.Lock()  # quicker than SQLite's own waiting
        self._keeper: sqlite3.Connection | None = None
        self._inodes: dict[str, int | None] = {}
        super().__init__(write)

    def _engine(self, **options: Any) -> Engine:
        arguments = {"timeout": _LOCK_WAIT, "check_same_thread": False, "isolation_level": None}
        engine = create_engine(URL.create("sqlite", database=self._path), connect_args=arguments, **options)
        pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        event.listen(engine, "do_connect", lambda *_: self.check_in_place())  # or it would make a new file
        event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
        return engine

    def _prepare_to_write(self) -> None:
        """Switch to a write-ahead log and migrate, after any other service that is doing so."""
        deadline = time.monotonic() + LONG_WAIT
        # While this connection is open, SQLite never removes the write-ahead log.
        self._keeper = sqlite3.connect(self._path, _CHECKPOINT_WAIT, check_same_thread=False)
        while True:
            try:
                self._keeper.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM sqlite_master")
                self._inodes = {path: _inode(path) for path in (self._path, f"{self._path}-wal")}
                super()._prepare_to_write()
                self.write_failed = False
                return
            except (sqlite3.Error, StoreError) as error:
                if not str(error).endswith(_LOCKED) or time.monotonic() > deadline:
                    raise error if isinstance(error, StoreError) else self._error(error) from None
                time.sleep(_CHECKPOINT_WAIT)

    @contextmanager
    def _writer(self) -> Iterator[Connection]:
        with self._writing(), self.connection() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=_LOCK_WAIT):
            raise self._error(_LOCKED)
        try:
            yield
        finally:
            self._write_lock.release()

    def check_in_place(self) -> None:
        # SQLite goes on writing to a file that has been removed.
        if any(_inode(path) != inode for path, inode in self._inodes.items()):
            raise self._error("its files were removed or replaced; restart the service")

    def erase_deleted(self) -> bool:
        """Empty the write-ahead log, which cannot be done while someone reads the rows as they were."""
        assert self._keeper
        try:
            with self._writing():
                return not self._keeper.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except (sqlite3.Error, InputError):
            return False

    def close(self) -> None:
        with self._write_lock:
            super().close()
            if self._keeper:
                self._keeper.close()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116
    except OSError:
        return None
