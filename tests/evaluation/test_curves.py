import numpy as np
import pytest

from fineline.evaluation.curves import _closed_frechet, curvatures, frechet_distance


def circle(radius, count=400):
    angles = np.arange(count) * 2 * np.pi / count
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def every_walk(a, b):
    """Eiter and Mannila's table in full, from every starting point."""
    best = np.inf
    for start in range(len(b)):
        gaps = ((np.vstack([a, a[:1]])[:, None] - np.vstack([b[start:], b[: start + 1]])) ** 2).sum(-1)
        table = np.full(np.add(gaps.shape, 1), np.inf)
        table[0, 0] = 0
        for i, j in np.ndindex(gaps.shape):
            table[i + 1, j + 1] = max(gaps[i, j], min(table[i, j], table[i, j + 1], table[i + 1, j]))
        best = min(best, table[-1, -1])
    return best


@pytest.mark.parametrize("seed", range(30))
def test_the_pruned_search_equals_the_full_one(seed):
    random = np.random.default_rng(seed)
    a, b = (circle(5, count) + random.normal(0, 0.2 * seed, (count, 2)) for count in random.integers(1, 16, 2))
    assert _closed_frechet(a, b) == pytest.approx(every_walk(a, b))


def test_start_and_direction_do_not_matter():
    shape = circle(40) * (2, 1)
    assert frechet_distance(shape, np.roll(shape, 123, axis=0)[::-1].copy()) == 0
    assert frechet_distance(circle(40), np.roll(circle(43, 300), 77, axis=0)) == pytest.approx(3, abs=0.03)
    assert frechet_distance(shape, shape + np.array([3, 4])) == pytest.approx(5, abs=0.03)


def test_order_matters_where_nearness_would_not():
    """A bar with a slit is never more than 2 pixels from the plain bar, but its walker must go in and come back."""
    slit = np.array([(0, 0), (100, 0), (100, 4), (0, 4), (0, 2.1), (95, 2), (0, 1.9)])
    assert frechet_distance(slit, slit[:4]) == pytest.approx(47.5, abs=0.5)


def test_a_circles_curvature_is_one_over_its_radius():
    np.testing.assert_allclose(curvatures(circle(25, 4000)), 1 / 25, rtol=0.01)
    assert len(curvatures(circle(1))) == 0
