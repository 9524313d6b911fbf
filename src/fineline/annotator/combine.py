"""Adding a hand-drawn piece to a shape, or cutting it out."""

from dataclasses import replace

import cv2
import numpy as np

from fineline.geometry import Ring, Shape
from fineline.refinement.curves import fit_shape

TOLERANCE = 0.3
"""How far, in pixels, a curve that has to be fitted again may move."""


def combine(shape: Shape, piece: Shape, *, cut: bool) -> Shape:
    """The union of `shape` and the one-ring `piece` or, with `cut`, their difference.

    Rings that the piece's edge does not meet keep their curves exactly, or vanish if it swallows them.
    """
    edge = _edge(piece, piece)
    met, kept = [], []
    for ring in shape.rings:
        if (_edge(_alone(ring, shape), piece) & edge).any():
            met.append(ring)
        elif not piece.contains(ring.beziers()[:1, 0])[0]:
            kept.append(ring)
    # Along the piece's edge, the rings that are kept either all together fill it or leave it empty.
    filled = bool(Shape(kept, shape.width, shape.height).contains(piece.rings[0].beziers()[:1, 0])[0])
    if not met:
        new = [replace(piece.rings[0], is_hole=cut)] if filled == cut else []
    else:
        merged = _merged(replace(shape, rings=tuple(met)), piece, subtract=cut != filled)
        new = list(merged.rings)
    return _with_holes_marked(replace(shape, rings=(*kept, *new)))


def _alone(ring: Ring, like: Shape) -> Shape:
    return Shape([ring], like.width, like.height)


def _coverage(shape: Shape, *around: Shape) -> tuple[np.ndarray, tuple[int, int]]:
    """`shape`'s alpha (h, w) on a window a little larger than the shapes `around`, and that window's corner."""
    corners = np.reshape([other.bounds for other in around], (-1, 2))
    corner = (corners.min(0) - 2).astype(int).clip(0)
    size = np.minimum(corners.max(0) + 3, (shape.width, shape.height)).astype(int) - corner
    x, y = corner.tolist()
    return shape.polygons(0.02).coverage(x, y, *size.tolist()), (x, y)


def _edge(shape: Shape, around: Shape) -> np.ndarray:
    """The pixels (h, w) bool beside `shape`'s curve, on the window around another shape."""
    inside = (_coverage(shape, around)[0] > 0).view(np.uint8)
    return cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).view(bool)


def _merged(shape: Shape, piece: Shape, *, subtract: bool) -> Shape:
    (ours, corner), (theirs, _) = (_coverage(one, shape, piece) for one in (shape, piece))
    field = np.minimum(ours, 1 - theirs) if subtract else np.maximum(ours, theirs)
    return fit_shape(Shape.from_field(field, 0.5, origin=corner, size=(shape.width, shape.height)), TOLERANCE)


def _with_holes_marked(shape: Shape) -> Shape:
    """A ring is a hole if an odd number of others lie around it."""
    parents = shape.polygons().parents().tolist()

    def is_hole(index: int) -> bool:
        return parents[index] >= 0 and not is_hole(parents[index])

    return replace(shape, rings=tuple(replace(ring, is_hole=is_hole(i)) for i, ring in enumerate(shape.rings)))
