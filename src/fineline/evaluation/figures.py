"""Drawn figures, whose true outline is known exactly, for measuring refinement to a fraction of a pixel."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fineline.geometry import Ring, Shape

SIDE = 240


def _around(centre: ArrayLike, points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag]) + centre


def ellipse(centre: ArrayLike, radius: float, other_radius: float | None = None, tilt: float = 0.0) -> np.ndarray:
    """Vertices (720, 2) on an ellipse, or on a circle if it has one radius. Angles are in radians."""
    turn = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    return _around(centre, (radius * np.cos(turn) + 1j * (other_radius or radius) * np.sin(turn)) * np.exp(1j * tilt))


def rectangle(centre: ArrayLike, width: float, height: float, tilt: float) -> np.ndarray:
    """The corners (4, 2) of a rectangle."""
    corner = complex(width, height) / 2
    return _around(centre, np.array([corner, -corner.conjugate(), -corner, corner.conjugate()]) * np.exp(1j * tilt))


def star(centre: ArrayLike, radius: float, tilt: float, waist: float = 0.382) -> np.ndarray:
    """The vertices (10, 2) of a five-pointed star; the even ones are its tips."""
    return _around(centre, radius * np.resize([1, waist], 10) * np.exp(1j * (tilt + np.arange(10) * np.pi / 5)))


def figure(outer: np.ndarray, *holes: np.ndarray, size: tuple[int, int] = (SIDE, SIDE)) -> Shape:
    return Shape([Ring.from_polygon(outer), *(Ring.from_polygon(hole, is_hole=True) for hole in holes)], *size)


def photograph(*shapes: Shape, noise: float = 8.0, blur: float = 0.0, seed: int = 0) -> np.ndarray:
    """A noisy picture (H, W, 3) uint8 of `shapes`, each in a colour of its own."""
    ground = np.array([60, 80, 100], np.float32)
    colours = np.array([(200, 160, 90), (90, 190, 200), (190, 70, 170)], np.float32)
    image = ground + sum(shape.alpha()[..., None] * (colours[index % 3] - ground) for index, shape in enumerate(shapes))
    if blur:
        image = cv2.GaussianBlur(image, (0, 0), blur)
    grain = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return (image + noise * grain).round().clip(0, 255).astype(np.uint8)


def on_grid(shape: Shape, cell: int = 4) -> np.ndarray:
    """The mask (H, W) of `shape` as a model with cells of `cell` pixels would give it."""
    grid = shape.scaled(shape.width // cell, shape.height // cell).alpha() >= 0.5
    return cv2.resize(grid.view(np.uint8), (shape.width, shape.height), interpolation=cv2.INTER_NEAREST_EXACT) > 0


def distances(points: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """The distance (N,) from each of `points` (N, 2) to the closed `polygon` (M, 2)."""
    contour = polygon.astype(np.float32)
    return np.abs([cv2.pointPolygonTest(contour, point, True) for point in points.tolist()])
