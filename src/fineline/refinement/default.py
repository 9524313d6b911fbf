"""The default refinement: a coarse curve, the edge locator's evidence along it, and an adaptive fit."""

from collections.abc import Sequence

import numpy as np

from fineline.geometry import Shape
from fineline.geometry.fit import Spline, fit_spline
from fineline.geometry.fit_corners import sharpen
from fineline.refinement.moves import Located
from fineline.refinement.neighbours import neighbourhoods
from fineline.refinement.outlines import Outline
from fineline.refinement.search import search
from fineline.refinement.stages import map_threads

BATCH = 4000
"""The pixels of outline that go through the edge locator together."""

TOL = [0.2, 0.6, 0.25, 0.7]


def refine_default(
    image: np.ndarray, shapes: Sequence[Shape], *, tolerance: float | None = None, threads: int | None = None
) -> list[Shape]:
    """`shapes` moved onto the edges of `image` (H, W, 3) uint8."""
    groups = neighbourhoods(shapes)
    batches: list[list[list[int]]] = [[]]
    load = 0.0
    for group in groups:
        if load > BATCH:
            batches.append([])
            load = 0.0
        batches[-1].append(group)
        load += sum(2 * (x1 - x0 + y1 - y0) for x0, y0, x1, y1 in (shapes[index].bounds for index in group))

    def refine_batch(batch: list[list[int]]) -> list[Shape]:
        outlines = [Outline([shapes[index] for index in group]) for group in batch]
        return [
            shape
            for outline, found in zip(outlines, _locate(image, outlines), strict=True)
            for shape in outline.assemble(_fit(*found, outline.size, tolerance) if found else [])
        ]

    results = (shape for batch in map_threads(refine_batch, batches, threads) for shape in batch)
    refined = dict(zip((index for group in groups for index in group), results, strict=True))
    return [refined[index] for index in range(len(shapes))]


def _locate(image: np.ndarray, outlines: list[Outline]) -> list[tuple[Located, float] | None]:
    """Run the outlines' searches side by side, so that each round is one call of the network."""
    from fineline.models.edges import locate_edges

    found: list[tuple[Located, float] | None] = [None] * len(outlines)
    searches = {index: search(image, outline) for index, outline in enumerate(outlines) if len(outline.nodes)}
    strips = {index: next(steps) for index, steps in searches.items()}
    while strips:
        for index, answer in zip(list(strips), locate_edges([strip.rows for strip in strips.values()]), strict=True):
            try:
                strips[index] = searches[index].send(answer)
            except StopIteration as end:
                found[index] = end.value
                del strips[index]
    return found


def _fit(located: Located, scale: float, size: tuple[int, int], tolerance: float | None) -> list[Spline]:
    (points, starts, closed), errors, clearances = located
    slack = (
        np.clip(TOL[0] * scale + TOL[1] * errors, TOL[2] * scale, TOL[3] * scale) if tolerance is None else tolerance
    )
    tolerances = np.minimum(slack, np.maximum(0.4 * clearances, 0.25 * scale))
    weights = 1 / (1 + errors / (0.3 * scale)) ** 2
    splines = []
    for first, stop, is_closed in zip(starts[:-1].tolist(), starts[1:].tolist(), closed.tolist(), strict=True):
        line, corners, sources = sharpen(points[first:stop], is_closed, scale)
        line = line.clip(0, size)
        sources += first
        splines.append(fit_spline(line, corners, tolerances[sources], weights[sources], is_closed))
    return splines
