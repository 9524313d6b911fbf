"""Overlapping shapes to shapes that share no pixel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fineline.geometry import Shape

LEAST_SHARE_LEFT = 0.25
"""A shape that smaller ones cover more than this leaves is only the seams between its parts."""


def without_overlaps(shapes: list[Shape], refine: Callable[[list[Shape]], list[Shape]]) -> list[Shape]:
    """Cut each shape out of the larger ones, and `refine` what is left together, so that neighbours share a border."""
    return _cut(refine(_cut(shapes)))


def _cut(shapes: list[Shape]) -> list[Shape]:
    if not shapes:
        return []
    size = shapes[0].width, shapes[0].height
    taken = np.zeros(size[::-1], bool)
    pieces = []
    for shape in sorted(shapes, key=lambda shape: shape.area):
        mask, x, y = shape.crop()
        under = taken[y : y + mask.shape[0], x : x + mask.shape[1]]
        free = mask & ~under
        if np.count_nonzero(free) > LEAST_SHARE_LEFT * np.count_nonzero(mask):
            if (mask & under).any():
                shape = replace(shape, rings=Shape.from_mask(free, origin=(x, y), size=size).rings)
            pieces.append(shape)
            under |= free
    return pieces
