"""The search for one outline's edge, from coarse to fine."""

import math
from collections.abc import Generator

import numpy as np

from fineline.refinement.chains import Chains
from fineline.refinement.moves import Located, move
from fineline.refinement.outlines import Outline
from fineline.refinement.strips import Strip, unroll

WIDE, CLOSE = 2.3, 1.5
"""The spacing of samples, in units of the scale, while closing in on the edge and in the last pass."""

ROUGH = 0.6
"""A chain that a wide pass would move by less than this many units, on average, is left for the finer passes."""

PLAIN_SIZE = 640
"""A mask on a photo this large is seldom farther off than a strip of scale 1 can see."""

Search = Generator[Strip, np.ndarray, tuple[Located, float]]
"""Yields strips, is sent the edge locator's answer (2, M) to each, and returns the edge and its scale."""


def search(image: np.ndarray, outline: Outline) -> Search:
    chains, scale = outline.chains, first_scale(outline)
    adopted = np.zeros(len(chains.closed), bool)
    while True:
        strip = unroll(image, chains, scale, WIDE)
        offsets, errors = (yield strip)[:, strip.row_of] * scale
        adopted = _worth_moving(strip, offsets, adopted)
        if adopted.any():
            chains = _choose(adopted, move(strip, offsets, errors, outline.nodes, outline.size).chains, chains)
        if scale <= 1:
            break
        scale /= 2
    strip = unroll(image, chains, scale, CLOSE)
    offsets, errors = (yield strip)[:, strip.row_of] * scale
    return move(strip, offsets, errors, outline.nodes, outline.size), scale


def first_scale(outline: Outline) -> float:
    """The coarsest scale worth trying: a power of two that suits the photo and the mask's steps, if it has any."""
    sides = np.abs(np.diff(outline.chains.points, axis=0))
    scale = max(outline.size) / PLAIN_SIZE
    upright = sides.min(1) == 0
    if len(sides) >= 8 and upright.mean() > 0.8:
        scale = max(scale, np.sort(sides.max(1))[len(sides) // 5] / 5)
    if scale < math.sqrt(2):
        return 1.0
    thickness = sum(shape.area for shape in outline.shapes) / np.hypot(*sides.T).sum()
    return 2.0 ** max(round(math.log2(min(scale, thickness / 1.5) + 1e-9)), 0)


def _worth_moving(strip: Strip, offsets: np.ndarray, adopted: np.ndarray) -> np.ndarray:
    """Which chains (C,) should take this pass's result, which costs them any detail finer than its scale."""
    (_, starts, closed), _, given = strip.coarse
    counts, moves = np.diff(starts), np.add.reduceat(np.abs(offsets - given), starts[:-1])
    if not closed.all():  # open chains share their ends, so they move together or not at all
        counts[~closed], moves[~closed] = counts[~closed].sum(), moves[~closed].sum()
    return (adopted | (moves > ROUGH * strip.scale * counts)) & ((counts > 8) | (strip.scale == 1))


def _choose(adopted: np.ndarray, new: Chains, old: Chains) -> Chains:
    if adopted.all():
        return new
    sources = [new if taken else old for taken in adopted.tolist()]
    lines = [source.points[source.starts[c] : source.starts[c + 1]] for c, source in enumerate(sources)]
    return Chains.join(lines, old.closed.tolist())
