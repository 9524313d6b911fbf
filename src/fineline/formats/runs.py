"""Run-length masks. Runs alternate between background and object, background first. No full-size mask is made."""

import numpy as np

from fineline.errors import InputError
from fineline.geometry import Shape


def row_runs(crop: np.ndarray) -> list[int]:
    """The runs of `crop` (h, w) bool, row by row."""
    changes = np.flatnonzero(np.diff(crop.ravel(), prepend=False))
    return np.diff(changes, prepend=0, append=crop.size).tolist()


def from_row_runs(runs: object, width: int, height: int) -> np.ndarray:
    counts = _checked(runs, width, height)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)


def column_runs(shape: Shape) -> list[int]:
    """The runs of the shape's mask, column by column, as COCO has them."""
    crop, x, y = shape.crop()
    columns, rows = np.nonzero(np.diff(crop.T, axis=1, prepend=False, append=False))
    changes, repeats = np.unique_counts((columns + x) * shape.height + rows + y)
    total = shape.width * shape.height
    changes = changes[(repeats == 1) & (changes < total)]  # a run that ends one column may go on in the next
    return np.diff(changes, prepend=0, append=total).tolist()


def from_column_runs(runs: object, width: int, height: int) -> Shape:
    counts = _checked(runs, width, height)
    ends = counts.cumsum()
    filled = np.flatnonzero((np.arange(len(counts)) % 2 == 1) & (counts > 0))
    if not len(filled):
        return Shape.empty(width, height)
    left, right = (ends[filled[0]] - counts[filled[0]]) // height, -(-ends[filled[-1]] // height)
    inside = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    strip = from_row_runs(inside, height, right - left)
    rows = np.flatnonzero(strip.any(axis=0))
    crop = np.ascontiguousarray(strip[:, rows[0] : rows[-1] + 1].T)
    return Shape.from_mask(crop, origin=(int(left), int(rows[0])), size=(width, height))


def uncompressed(text: str) -> np.ndarray:
    """The runs in COCO's string: signed, five bits a character, and after the third relative to two before."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise InputError('"counts" is not a compressed run-length string')
    lasts = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(lasts, prepend=-1)
    firsts = lasts + 1 - lengths
    places = np.arange(len(codes)) - np.repeat(firsts, lengths)
    counts = np.add.reduceat((codes & 31) << 5 * places, firsts) - ((codes[lasts] & 16) << 5 * lengths - 4)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def _checked(runs: object, width: int, height: int) -> np.ndarray:
    counts = np.array(runs, np.int64)
    if counts.ndim != 1 or (counts < 0).any():
        raise InputError("a mask's runs must be a list of numbers, none negative")
    if counts.sum() != width * height:
        raise InputError(f"a mask's runs cover {counts.sum()} pixels, but {width}×{height} has {width * height}")
    return counts
