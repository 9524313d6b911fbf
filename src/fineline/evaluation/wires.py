"""Thin objects drawn over photos, with exact masks."""

import cv2
import numpy as np

_FINER = 4
_SHIFT = 4


def wire_path(size: tuple[int, int], bend: float, random: np.random.Generator) -> np.ndarray:
    """A cubic arc (64, 2) across a picture of `size`, off its chord by up to about `bend` of its length."""
    start, end = random.uniform(0.03, 0.97, (2, 2)) * size
    while np.linalg.norm(end - start) < 0.3 * min(size):
        end = random.uniform(0.03, 0.97, 2) * size
    normal = (end - start)[::-1] * (1, -1)
    sway = bend * (random.uniform(-1, 1) + random.uniform(-1, 1) * np.array([0.7, -0.7]))
    t = np.linspace(0, 1, 64)[:, None]
    return start + (end - start) * t + normal * 3 * t * (1 - t) * ((1 - t) * sway[0] + t * sway[1])


def wire_coverage(size: tuple[int, int], path: np.ndarray, width: float, *, smooth: bool = True) -> np.ndarray:
    """The share (H, W) float32 of each pixel that a wire along `path` covers; only 0 or 1 unless `smooth`."""
    finer = _FINER if smooth else 1
    corner = (path.min(0) - width - 2).astype(int).clip(0, np.array(size) - 1)
    columns, rows = np.clip(path.max(0) + width + 2, corner + 1, size).astype(int) - corner
    canvas = np.zeros((rows * finer, columns * finer), np.uint8)
    points = np.rint(((path - corner) * finer - 0.5) * 2**_SHIFT).astype(np.int32)
    cv2.polylines(canvas, [points], False, (255,), max(round(width * finer) - 1, 1), shift=_SHIFT)
    coverage = np.zeros(size[::-1], np.float32)
    window = cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA)
    coverage[corner[1] : corner[1] + rows, corner[0] : corner[0] + columns] = window / 255
    return coverage


def paint(image: np.ndarray, colour: np.ndarray, coverage: np.ndarray) -> None:
    """Lay `colour`, one (3,) or a picture's worth, over `image` (H, W, 3) uint8 in place."""
    where = np.nonzero(coverage)
    share = coverage[where][:, None]
    top = colour[where] if colour.ndim == 3 else colour
    image[where] = (image[where] * (1 - share) + top * share + 0.5).clip(0, 255)
