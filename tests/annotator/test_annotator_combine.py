import numpy as np
import pytest

from fineline import Ring, Shape
from fineline.annotator.combine import combine


def blob(x, y, radius, is_hole=False):
    return Ring(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * radius + (x, y), is_hole=is_hole)


def box(x0, y0, x1, y1):
    return Ring.from_polygon([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def shape(*rings):
    return Shape(rings, 300, 200)


# A part with a hole, an island in the hole, and a second part that the frame cuts.
TARGET = shape(blob(100, 100, 90), blob(100, 100, 45, is_hole=True), blob(100, 100, 15), box(240, 0, 300, 60))


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_the_result_is_the_union_or_the_difference(seed, cut):
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, (300, 200)) if seed % 4 else random.uniform(90, 110, 2)
    width, height = random.uniform(4, 90, 2)
    piece = shape(blob(x, y, width) if seed % 3 else box(x - width, y - height / 9, x + width, y + height / 9))
    result = combine(TARGET, piece, cut=cut)
    expected = TARGET.mask() & ~piece.mask() if cut else TARGET.mask() | piece.mask()
    assert (result.mask() != expected).sum() < 0.008 * expected.sum()
    assert sum(len(ring.spans) for ring in result.rings) < 120


def test_rings_that_the_piece_does_not_meet_stay_exactly():
    hole = blob(100, 35, 8)
    assert combine(TARGET, shape(hole), cut=True).rings == (*TARGET.rings, blob(100, 35, 8, is_hole=True))
    assert combine(TARGET, shape(hole), cut=False) == TARGET
    assert combine(TARGET, shape(blob(100, 100, 60)), cut=False).rings == TARGET.rings[::3]
    assert combine(TARGET, shape(blob(180, 100, 20)), cut=True).rings[:3] == TARGET.rings[1:]
