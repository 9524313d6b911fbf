"""Where Fineline keeps its caches, and how it writes a file so that a crash leaves the old one or the new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs


def cache_folder() -> Path:
    """The folder of compiled and converted models: `FINELINE_CACHE`, or the system's usual place."""
    return Path(os.environ.get("FINELINE_CACHE") or platformdirs.user_cache_dir("fineline"))


@contextmanager
def open_atomically(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once the block has ended without an error.

    A `durable` file also outlasts a power cut, at the cost of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str, *, durable: bool = False) -> None:
    """Replace `path` with `content` in one step. Text is written as UTF-8."""
    with open_atomically(path, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)
