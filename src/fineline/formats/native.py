"""Fineline's own file: JSON that keeps every curve exactly. docs/annotator.md describes it for users.

A photo `a.jpg` has its outlines in `a.jpg.fineline`. A folder's list of labels is in `labels.fineline`.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fineline.errors import InputError
from fineline.files import write_atomically
from fineline.geometry import Ring, Shape
from fineline.images import is_junk

SUFFIX = ".fineline"
LABELS_FILE = f"labels{SUFFIX}"
VERSION = 1
COLOR = "#[0-9a-fA-F]{6}"

Json = dict[str, Any]


@dataclass(frozen=True)
class Outline:
    """One object: its shape, and whatever else is known of it (an id, attributes, keypoints) as plain JSON values."""

    shape: Shape
    fields: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Sheet:
    """The outlines of one upright photo. `done` is the labeller's word that none is missing."""

    width: int
    height: int
    outlines: Sequence[Outline] = ()
    done: bool = False
    fields: Json = field(default_factory=dict)

    @property
    def shapes(self) -> list[Shape]:
        return [outline.shape for outline in self.outlines]


@dataclass(frozen=True)
class Label:
    """A class of object, with the colour (`#rrggbb`) that it is drawn in if one was chosen."""

    name: str
    color: str | None = None
    fields: Json = field(default_factory=dict)


def sheet_path(folder: Path, photo: str | Path) -> Path:
    """Where `folder` keeps the outlines of a photo, given by its path relative to the folder of photos."""
    return folder / f"{photo}{SUFFIX}"


def find_sheets(folder: Path) -> dict[str, Path]:
    """The saved files under `folder`, in order, by their photo's relative path (with forward slashes)."""
    found = {}
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not is_junk(name)]
        base = Path(parent)
        prefix = "".join(f"{part}/" for part in base.relative_to(folder).parts)
        for name in files:
            if name.endswith(SUFFIX) and name != LABELS_FILE and not is_junk(name):
                found[prefix + name.removesuffix(SUFFIX)] = base / name
    return dict(sorted(found.items()))


def read_sheet(path: str | Path) -> Sheet:
    """Read one photo's outlines. A damaged file, or one from a newer Fineline, raises `InputError`."""
    return parse_sheet(_read(Path(path)), str(path))


def peek_sheet(path: Path) -> tuple[int, bool]:
    """How many objects a file holds, and whether it is done. One that is laid out as written needs no parsing."""
    content = _read(path)
    head = content[: content.find(b"\n")]
    if head.endswith(b',"shapes":[') and content.endswith(b"\n]}\n"):
        return content.count(b"\n") - 2, parse_sheet(head + b"]}", str(path)).done
    sheet = parse_sheet(content, str(path))
    return len(sheet.outlines), sheet.done


def write_sheet(path: str | Path, sheet: Sheet) -> None:
    write_atomically(Path(path), sheet_text(sheet))


def parse_sheet(content: bytes, source: str) -> Sheet:
    """The sheet in a file's bytes; errors name `source`."""
    with _blaming(source):
        return sheet_from_json(_opened(content, source))


def sheet_text(sheet: Sheet) -> str:
    """The file's text, with one object a line so that a diff shows which ones changed."""
    return _text(sheet_to_json(sheet), "shapes")


def read_labels(path: str | Path) -> tuple[list[Label], Json]:
    """A folder's labels in class order, and the fields of the data set as a whole."""
    return parse_labels(_read(Path(path)), str(path))


def write_labels(path: str | Path, labels: Sequence[Label], fields: Json | None = None) -> None:
    write_atomically(Path(path), labels_text(labels, fields))


def parse_labels(content: bytes, source: str) -> tuple[list[Label], Json]:
    with _blaming(source):
        return labels_from_json(_opened(content, source))


def labels_text(labels: Sequence[Label], fields: Json | None = None) -> str:
    return _text(labels_to_json(labels, fields), "labels")


def sheet_to_json(sheet: Sheet) -> Json:
    shapes = [shape_to_json(outline.shape) | _present(fields=outline.fields) for outline in sheet.outlines]
    size = {"width": int(sheet.width), "height": int(sheet.height)}
    return size | _present(done=sheet.done, fields=sheet.fields) | {"shapes": shapes}


def sheet_from_json(value: object) -> Sheet:
    sheet = _record(value, {"width": int, "height": int, "shapes": list}, {"done": bool, "fields": dict})
    width, height = sheet["width"], sheet["height"]
    if width < 1 or height < 1:
        raise InputError(f"a photo cannot be {width}×{height}")
    outlines = []
    for number, shape in enumerate(sheet["shapes"], 1):
        try:
            outlines.append(Outline(shape_from_json(shape, width, height), shape.get("fields") or {}))
        except InputError as error:
            raise InputError(f"shape {number}: {error}") from None
    return Sheet(width, height, tuple(outlines), bool(sheet.get("done")), sheet.get("fields") or {})


def shape_to_json(shape: Shape) -> Json:
    known = {"label": shape.label, "score": None if shape.score is None else float(shape.score)}
    return {key: value for key, value in known.items() if value is not None} | {
        "rings": [_ring_to_json(ring) for ring in shape.rings]
    }


def shape_from_json(value: object, width: int, height: int) -> Shape:
    shape = _record(value, {"rings": list}, {"label": str, "score": (int, float), "fields": dict})
    rings = tuple(_ring_from_json(ring) for ring in shape["rings"])
    return Shape(rings, width, height, shape.get("label"), shape.get("score"))


def labels_to_json(labels: Sequence[Label], fields: Json | None = None) -> Json:
    rows = [{"name": label.name} | _present(color=label.color, fields=label.fields) for label in labels]
    return _present(fields=fields) | {"labels": rows}


def labels_from_json(value: object) -> tuple[list[Label], Json]:
    whole = _record(value, {"labels": list}, {"fields": dict})
    rows = [_record(row, {"name": str}, {"color": str, "fields": dict}) for row in whole["labels"]]
    labels = [Label(row["name"], row.get("color"), row.get("fields") or {}) for row in rows]
    for label in labels:
        if label.color is not None and not re.fullmatch(COLOR, label.color):
            raise InputError(f"the colour of {label.name!r} must look like #rrggbb, not {label.color!r}")
    return labels, whole.get("fields") or {}


def _ring_to_json(ring: Ring) -> Json:
    return {"points": ring.control_points.tolist()} | _present(
        corners=np.flatnonzero(ring.corners).tolist(),
        spans=ring.spans.tolist() if (ring.spans != 1).any() else None,
        degree=ring.degree if ring.degree != 3 else None,
        hole=bool(ring.is_hole),
    )


def _ring_from_json(value: object) -> Ring:
    ring = _record(value, {"points": list}, {"corners": list, "spans": list, "degree": int, "hole": bool})
    points = _numbers(ring["points"], "points")
    corners = np.zeros(len(points), bool)
    for index in ring.get("corners") or ():
        if type(index) is not int or not 0 <= index < len(points):
            raise InputError(f"corner {index!r} is not one of the ring's {len(points)} points")
        corners[index] = True
    spans = None if ring.get("spans") is None else _numbers(ring["spans"], "spans")
    degree = 3 if ring.get("degree") is None else ring["degree"]
    return Ring(points, corners, spans, degree, bool(ring.get("hole")))


def _numbers(values: list[Any], key: str) -> np.ndarray:
    try:
        array = np.array(values)
    except ValueError:
        raise InputError(f'"{key}" has rows of different lengths') from None
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f'"{key}" must hold finite numbers')
    return array.astype(np.float64)


def _record(value: object, required: Mapping[str, Any], optional: Mapping[str, Any]) -> Json:
    """Check a JSON object's keys and their types. An unknown key is refused, since saving again would drop it."""
    if not isinstance(value, dict):
        raise InputError(f"expected an object with {', '.join(map(json.dumps, required))}")
    if missing := [key for key in required if value.get(key) is None]:
        raise InputError(f'"{missing[0]}" is missing')
    for key, item in value.items():
        kind = required.get(key) or optional.get(key)
        if kind is None:
            raise InputError(f'"{key}" is not a known key (data of your own goes under "fields")')
        if item is not None and (not isinstance(item, kind) or (isinstance(item, bool) and kind is not bool)):
            raise InputError(f'"{key}" cannot be {json.dumps(item):.40}')
    return value


def _present(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


class _NewerFileError(InputError):
    """The file is not damaged: this release is too old for it."""


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except _NewerFileError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is damaged: {error}") from None


def _opened(content: bytes, source: str) -> Json:
    """A file's JSON object, without the header."""
    whole = json.loads(content)
    if not isinstance(whole, dict) or whole.pop("format", None) != "fineline":
        raise InputError('it lacks "format": "fineline"')
    version = whole.pop("version", None)
    if type(version) is not int or version < 1:
        raise InputError(f'"version" cannot be {json.dumps(version)}')
    if version > VERSION:
        raise _NewerFileError(
            f"{source} is in version {version} of Fineline's format, and this release reads up to {VERSION}: "
            "upgrade Fineline"
        )
    return whole


def _text(whole: Json, rows_key: str) -> str:
    def compact(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    head = {"format": "fineline", "version": VERSION} | {key: whole[key] for key in whole if key != rows_key}
    rows = ",".join(f"\n{compact(row)}" for row in whole[rows_key])
    return f'{compact(head)[:-1]},"{rows_key}":[{rows}\n]}}\n'
