"""The fine fit: from points on an edge to splines with corners, that follow the frame and keep thin parts whole."""

import numpy as np

from fineline.geometry import Shape
from fineline.geometry.fit import Spline, fit_spline
from fineline.geometry.fit_corners import sharpen
from fineline.geometry.ring import checked_tolerance
from fineline.refinement.chains import Chains, nearest_hits
from fineline.refinement.moves import Located, sides_of
from fineline.refinement.outlines import Outline, snapped

TOL = [0.4, 1.0, 1.0]


def fit_located(located: Located, scale: float, size: tuple[int, int], tolerance: float | None) -> list[Spline]:
    """A spline for each chain that was located at `scale` in a photo of `size` (width, height).

    Without a `tolerance`, the curve keeps the closer to a point the surer the edge locator was of it.
    """
    (points, starts, closed), errors, clearances = located
    slack = np.minimum(TOL[0] * scale + TOL[1] * errors, TOL[2] * scale) if tolerance is None else tolerance
    tolerances = np.minimum(slack, _safe(clearances, scale))
    weights = 1 / (1 + errors / (0.3 * scale)) ** 2
    splines = []
    for first, stop, is_closed in zip(starts[:-1].tolist(), starts[1:].tolist(), closed.tolist(), strict=True):
        line, corners, sources = sharpen(points[first:stop], is_closed, scale)
        sources += first
        splines.append(_fit_in_frame(line, corners, tolerances[sources], weights[sources], is_closed, size))
    return splines


def fit_shape(shape: Shape, tolerance: float = 0.6) -> Shape:
    """`shape` with few control points, within `tolerance` pixels of its outline. No image is consulted.

    Corners stay sharp, thin parts stay whole, and sides along the frame stay exactly on it.
    """
    tolerance = checked_tolerance(tolerance)
    outline = Outline([shape], flatness=tolerance / 8)
    points, starts, closed = outline.chains
    splines = []
    for first, stop, is_closed in zip(starts[:-1].tolist(), starts[1:].tolist(), closed.tolist(), strict=True):
        line, drawn = _subdivided(points[first:stop], is_closed)
        chain = Chains.join([line], [is_closed])
        directions = sides_of(chain)[0]
        middles, normals = (line + np.roll(line, -1, 0)) / 2, directions[:, ::-1] * (1.0, -1.0)
        clearances = nearest_hits(middles, np.ascontiguousarray(normals), outline.chains, 3 * min(tolerance, 9))[0]
        tolerances = np.minimum(0.8 * tolerance, _safe(clearances.min(1), 1.0))
        if drawn.any():
            corners, sources = drawn, np.arange(len(line))
        else:
            line, corners, sources = sharpen(line, is_closed, 1.0, tolerance)
        splines.append(_fit_in_frame(line, corners, tolerances[sources], np.ones(len(line)), is_closed, outline.size))
    return outline.assemble(splines)[0]


def _safe(clearances: np.ndarray, scale: float) -> np.ndarray:
    """The tolerances that keep opposite stretches of outline, `clearances` apart, from meeting."""
    return np.maximum(0.4 * clearances, 0.2 * scale)


def _subdivided(line: np.ndarray, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """`line` (N, 2) with no side over 1.5 px, and which of its points are turns beside a long, so drawn, side."""
    sides = np.roll(line, -1, 0) - line
    line, sides = (
        rows[sides.any(1) | (np.arange(len(line)) == len(line) - 1) & (not closed)] for rows in (line, sides)
    )
    steps = sides @ (1, 1j)
    turns, lengths = np.abs(np.angle(steps * np.roll(steps, 1).conj())), np.abs(steps)
    corners = (turns > 0.5) & (np.maximum(lengths, np.roll(lengths, 1)) > 3)
    counts = np.ceil(lengths / min(1.5, lengths.sum() / 8)).astype(int)
    if not closed:
        counts[-1], corners[[0, -1]] = 1, False
    owners = np.repeat(np.arange(len(line)), counts)
    shares = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) / counts[owners]
    return line[owners] + shares[:, None] * sides[owners], corners[owners] & (shares == 0)


def _fit_in_frame(
    line: np.ndarray,
    corners: np.ndarray,
    tolerances: np.ndarray,
    weights: np.ndarray,
    closed: bool,
    size: tuple[int, int],
) -> Spline:
    """As `fit_spline`, with a corner at each end of any stretch along the frame, which makes that stretch straight."""
    if (inside := snapped(line, size)) is not line:
        if not closed:
            inside[[0, -1]] = line[[0, -1]]  # other chains end there too
        along = (inside == np.roll(inside, -1, 0)) & ((inside == 0) | (inside == size))
        along[-1] &= closed
        line, corners = inside, corners | (along != np.roll(along, 1, 0)).any(1)
    return fit_spline(line, corners, tolerances, weights, closed)
