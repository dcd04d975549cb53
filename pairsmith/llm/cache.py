"""The reply cache: the one thing that a run must keep in order to resume."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pairsmith.errors import RunStopped, UsageError
from pairsmith.llm.types import Reply, Request

FORMAT_VERSION = 1
_APPLICATION_ID = 0x50534D54

_SCHEMA = f"""
BEGIN;
CREATE TABLE replies (
    key TEXT PRIMARY KEY, text TEXT, finish TEXT, prompt_tokens INTEGER, completion_tokens INTEGER, max_tokens INTEGER
);
CREATE TABLE spending (account TEXT PRIMARY KEY, usd REAL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class CacheInUse(UsageError):
    """Another process holds it."""


class Cache:
    """Held by one process. With an exclusive lock, SQLite's log needs no shared memory and so works over NFS."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=1, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot open the cache {path}: {error}.") from None
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self) -> None:
        with self._errors():
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if not self._value("SELECT count(*) FROM sqlite_master"):
                self._db.executescript(_SCHEMA)
            if self._value("PRAGMA application_id") != _APPLICATION_ID:
                raise UsageError(f"{self.path} is not a pairsmith cache. Name another with --cache.")
            if self._value("PRAGMA user_version") > FORMAT_VERSION:
                raise UsageError(f"{self.path} was written by a newer pairsmith. Upgrade to read it.")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise CacheInUse(f"The cache {self.path} is in use by another run. Wait for it to end.") from None
            if isinstance(error, sqlite3.OperationalError):
                raise RunStopped(f"Cannot write {self.path}: {error}. Free some space and run again.") from None
            raise UsageError(f"Cannot read the cache {self.path}: {error}. Name another with --cache.") from None

    def _value(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row[0] if row else None

    def get(self, request: Request) -> Reply | None:
        """The stored reply, unless it was cut short by a lower token limit than the request has."""
        with self._errors():
            row = self._db.execute("SELECT * FROM replies WHERE key = ?", (request.key,)).fetchone()
        if row is None or (row[2] == "length" and row[5] < request.max_tokens):
            return None
        return Reply(*row[1:5])

    def put(self, request: Request, reply: Reply, account: str, usd: float) -> None:
        with self._errors(), self._db:
            row = (request.key, *reply, request.max_tokens)
            self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?)", row)
            if usd:
                self.charge(account, usd)

    def charge(self, account: str, usd: float) -> None:
        with self._errors(), self._db:
            query = "INSERT INTO spending VALUES (?, ?) ON CONFLICT DO UPDATE SET usd = usd + excluded.usd"
            self._db.execute(query, (account, usd))

    def spent(self, account: str) -> float:
        return self._value("SELECT usd FROM spending WHERE account = ?", account) or 0.0

    def recall(self, name: str) -> Any:
        """A fact that is dear to find again, such as a fingerprint or an open batch job."""
        return json.loads(self._value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def remember(self, facts: dict[str, Any]) -> None:
        with self._errors(), self._db:
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()
