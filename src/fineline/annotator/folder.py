"""The folder being labelled: its photos, and the files that hold their outlines and its labels."""

import hashlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from fineline.annotator.exchange import StartingLabels
from fineline.errors import FinelineError, InputError
from fineline.files import write_atomically
from fineline.formats import native
from fineline.formats.native import Json, Label, Sheet
from fineline.images import find_photos, image_size
from fineline.images.labels import check_aspect


class ConflictError(FinelineError):
    """The file on disk is not the one that an edit was made to."""


class UnknownPhotoError(FinelineError):
    """No photo in the folder has this key."""


@dataclass(frozen=True, slots=True)
class Photo:
    """`name` is the path from the folder. `key` stands for it in URLs, and outlasts a restart."""

    key: str
    name: str
    path: Path


class Folder:
    """Disk is the only store: nothing is acknowledged until it is there, and nothing is read from memory.

    A sheet's revision is a digest of its file, or "" if it has none. A save names the revision that it replaces, so it
    cannot overwrite what another tab or program wrote meanwhile.
    """

    def __init__(self, root: Path, saves: Path | None = None, masks: Path | None = None) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder" if root.exists() else f"{root}: no such folder")
        if saves and saves.exists() and not saves.is_dir():
            raise InputError(f"{saves} is not a folder, so outlines cannot be saved in it")
        self.root = root.resolve()
        self.saves = (saves or root).resolve()
        self._start = StartingLabels(masks, self.root)
        self.notes = self._start.notes
        """Sentences on what was left out."""
        self.photos = {photo.key: photo for photo in self._listed()}
        if not self.photos:
            raise InputError(". ".join([f"{root} holds no photos", *self.notes]))
        self._lock = threading.RLock()
        self.labels()  # A damaged list is reported now.

    def _listed(self) -> Iterator[Photo]:
        prefix, links_out = len(str(self.root / "a")) - 1, 0
        is_inside = cache(lambda folder: _within(self.root, self.root / folder))
        for path in find_photos(self.root, recursive=True):
            name = str(path)[prefix:].replace(os.sep, "/")
            if not is_inside(name.rpartition("/")[0]) or (path.is_symlink() and not _within(self.root, path)):
                links_out += 1
            elif path not in self._start.files:
                yield Photo(_digest(os.fsencode(path)), name, path)
        if links_out:
            self.notes.append(f"Left out: {links_out:,} links to photos outside the folder, which are not served")

    def photo(self, key: str) -> Photo:
        photo = self.photos.get(key)
        if photo is None or not _within(self.root, photo.path):
            raise UnknownPhotoError("This photo is not in the folder that the server has open.")
        return photo

    def read(self, photo: Photo) -> tuple[Sheet, str]:
        """A photo's outlines (saved, else from the starting labels, else none) and their revision."""
        path = self._sheet_path(photo)
        content = _content(path)
        width, height = image_size(photo.path)
        sheet = self._start.sheet(photo.path) if content is None else native.parse_sheet(content, str(path))
        return _fitted(sheet or Sheet(width, height), width, height, photo.name), _digest(content)

    def save(self, photo: Photo, sheet: Sheet, revision: str) -> str:
        """Replace the sheet at `revision`, and give the new revision. Repeating a save is harmless."""
        path = self._sheet_path(photo)
        content = native.sheet_text(sheet).encode()
        with self._lock:
            current = _content(path)
            if current != content:
                if _digest(current) != revision:
                    raise ConflictError("Another tab or program has changed its outlines since you opened it.")
                self.put_labels(*(Label(shape.label) for shape in sheet.shapes if shape.label))
                write_atomically(path, content, durable=True)
        return _digest(content)

    def labelled(self) -> list[Photo]:
        """The photos that have objects or are marked as done, and those that still have their starting labels."""
        return [self.photo(key) for key, state in self.progress().items() if state != {"count": 0, "done": False}]

    def progress(self) -> dict[str, Json]:
        """By key, for the photos that have been begun: how many objects (None if not yet read), and whether done."""
        progress: dict[str, Json] = {}
        saved = native.find_sheets(self.saves)
        for photo in self.photos.values():
            if photo.name in saved:
                progress[photo.key] = _progress_of(saved[photo.name])
            elif photo.path in self._start:
                progress[photo.key] = {"count": None, "done": False}
        return progress

    def labels(self) -> tuple[list[Label], Json]:
        """The labels in class order, and the fields of the data set as a whole."""
        path = self._inside_saves(self.saves / native.LABELS_FILE)
        content = _content(path)
        if content is None:
            return list(self._start.labels), self._start.fields
        labels, fields = native.parse_labels(content, str(path))
        return labels, self._start.fields | fields

    def put_labels(self, *new: Label) -> None:
        """Add labels to the list. One that is there already takes the new colour, if that is given."""
        with self._lock:
            labels = self.labels()[0]
            known = {label.name for label in labels}
            colors = {label.name: label.color for label in new if label.color}
            labels += {label.name: label for label in new if label.name not in known}.values()
            self._write_labels([replace(label, color=colors.get(label.name, label.color)) for label in labels])

    def rename_label(self, name: str, to: str) -> None:
        """Rename a label in every photo. The list changes last, so an interrupted renaming can be run again."""
        with self._lock:
            labels = self.labels()[0]
            if any(label.name == to for label in labels):
                raise InputError(f"There is a label “{to}” already.")
            for photo in list(self._using(name)):
                sheet, _ = self.read(photo)
                outlines = [
                    replace(outline, shape=replace(outline.shape, label=to)) if outline.shape.label == name else outline
                    for outline in sheet.outlines
                ]
                text = native.sheet_text(replace(sheet, outlines=outlines))
                write_atomically(self._sheet_path(photo), text, durable=True)
            labels += [] if any(label.name == name for label in labels) else [Label(name)]
            self._write_labels([replace(label, name=to) if label.name == name else label for label in labels])

    def remove_label(self, name: str) -> None:
        with self._lock:
            if photo := next(self._using(name), None):
                raise InputError(f"“{name}” is still in use, for instance in {photo.name}.")
            self._write_labels([label for label in self.labels()[0] if label.name != name])

    def _using(self, name: str) -> Iterator[Photo]:
        return (photo for photo in self.labelled() if any(shape.label == name for shape in self.read(photo)[0].shapes))

    def _write_labels(self, labels: list[Label]) -> None:
        path = self.saves / native.LABELS_FILE
        old, fields = self.labels()
        if labels != old or (labels and not path.exists()):
            write_atomically(path, native.labels_text(labels, fields), durable=True)

    def _sheet_path(self, photo: Photo) -> Path:
        return self._inside_saves(native.sheet_path(self.saves, photo.name))

    def _inside_saves(self, path: Path) -> Path:
        if not _within(self.saves, path):
            raise InputError(f"{path} is a link that leads out of the folder, so it is neither read nor written")
        return path


def _progress_of(path: Path) -> Json:
    try:
        status = path.stat()
        count, done = _peek(path, status.st_ino, status.st_mtime_ns)
    except (InputError, OSError):
        return {"count": 0, "done": False, "damaged": True}
    return {"count": count, "done": done}


@lru_cache(maxsize=200_000)
def _peek(path: Path, *version: int) -> tuple[int, bool]:
    return native.peek_sheet(path)


def _within(folder: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.blake2b(content, digest_size=10).hexdigest()


def _fitted(sheet: Sheet, width: int, height: int, name: str) -> Sheet:
    """`sheet` on its photo, which may have been resized since."""
    if (sheet.width, sheet.height) == (width, height):
        return sheet
    check_aspect((sheet.width, sheet.height), (width, height), f"the outlines of {name}")
    outlines = [replace(outline, shape=outline.shape.scaled(width, height)) for outline in sheet.outlines]
    return replace(sheet, width=width, height=height, outlines=outlines)
