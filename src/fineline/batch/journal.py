"""What a run has done so far, on disk beside its output, so that the same command can take up from there."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fineline.errors import FinelineError
from fineline.formats.fields import to_json
from fineline.formats.writer import Target

_NAME = ".fineline-run"


class Journal:
    """One JSON record for each photo, under a key that stands for everything that the photo's result depends on."""

    def __init__(self, path: Path | None) -> None:
        """Without a `path`, nothing is kept."""
        self.path = path
        self.resumed = path is not None and path.exists()
        try:
            self._open()
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorname == "SQLITE_BUSY"
            raise FinelineError(f"{path}: {'another run is writing this output' if busy else error}") from None
        except sqlite3.DatabaseError:  # damaged: the run starts again
            self.close(keep=False)
            self._open()

    @staticmethod
    def path_for(target: Target) -> Path:
        return target.folder / (f".{target.file}{_NAME}" if target.file else _NAME)

    def _open(self) -> None:
        self._database = sqlite3.connect(self.path or ":memory:", timeout=0, isolation_level=None)
        self._database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "BEGIN EXCLUSIVE; CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, record TEXT); COMMIT"
        )

    def get(self, key: bytes) -> Any:
        row = self._database.execute("SELECT record FROM results WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def put(self, key: bytes, record: Any) -> None:
        try:
            self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", (key, to_json(record)))
        except sqlite3.OperationalError as error:
            raise FinelineError(f"cannot write {self.path}: {error}") from None

    def close(self, *, keep: bool) -> None:
        keep = keep and (self.resumed or self._database.total_changes > 0)
        self._database.close()
        if self.path and not keep:
            self.path.unlink()


def fingerprint(*values: object) -> bytes:
    return hashlib.blake2b(pickle.dumps(values), digest_size=16).digest()


def stamps(paths: Iterable[Path | None]) -> list[list[int] | None]:
    """For each file, numbers that change when it does, even if its modification time is put back; or None."""
    statuses = (path.stat() if path and path.exists() else None for path in paths)
    return [status and [status.st_size, status.st_mtime_ns, status.st_ctime_ns] for status in statuses]
