import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.spatial import KDTree

from fineline.errors import InputError
from fineline.geometry import Ring
from fineline.geometry.splines import least_squares

SQUARE = [(0, 0), (10, 0), (10, 10), (0, 10)]


def random_ring(seed, corners=0.0):
    random = np.random.default_rng(seed)
    count = random.integers(3, 12)
    return Ring(random.uniform(0, 100, (count, 2)), random.random(count) < corners, random.uniform(0.2, 5, count))


def on_beziers(ring, t):
    bernstein = np.stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], axis=1)
    return (bernstein @ ring.beziers()).reshape(-1, 2)


def distance_to_polygon(points, polygon):
    sides = np.roll(polygon, -1, axis=0) - polygon
    offsets = points[:, None] - polygon
    shares = np.clip((offsets * sides).sum(-1) / (sides**2).sum(-1), 0, 1)
    return np.linalg.norm(offsets - shares[..., None] * sides, axis=-1).min(axis=1)


@pytest.mark.parametrize("seed", range(10))
def test_a_cubic_is_scipys_periodic_spline(seed):
    ring, t = random_ring(seed), np.linspace(0, 1, 7)
    count = len(ring.spans)
    knots = np.concatenate([[0], ring.spans[np.arange(-3, count + 3) % count].cumsum()])
    spline = BSpline(knots, ring.control_points[np.arange(-1, count + 2) % count], 3)
    expected = spline((knots[3 : count + 3, None] + ring.spans[:, None] * t).ravel())
    np.testing.assert_allclose(on_beziers(ring, t), expected, atol=1e-9)


def test_a_quadratic_is_scipys_periodic_spline():
    points, t = random_ring(1).control_points, np.linspace(0, 1, 7)
    count = len(points)
    spline = BSpline(np.arange(-2, count + 3), points[np.arange(-1, count + 1) % count], 2)
    expected = spline((np.arange(count)[:, None] + t).ravel())
    np.testing.assert_allclose(on_beziers(Ring(points, degree=2), t), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_segments_join_and_pass_through_corners_without_bending(seed):
    ring = random_ring(seed, corners=0.4)
    segments = ring.beziers()
    np.testing.assert_allclose(segments[:, 3], np.roll(segments[:, 0], -1, axis=0), atol=1e-9)
    sharp = segments[ring.corners]
    np.testing.assert_array_equal(sharp[:, 0], ring.control_points[ring.corners])
    np.testing.assert_allclose(sharp[:, 0] - 2 * sharp[:, 1] + sharp[:, 2], 0, atol=1e-9)


@pytest.mark.parametrize("tolerance", [0.02, 0.25, 3])
@pytest.mark.parametrize("seed", range(6))
def test_a_polygon_keeps_its_tolerance(seed, tolerance):
    ring = random_ring(seed, corners=0.2)
    polygon = ring.polygon(tolerance)
    assert distance_to_polygon(on_beziers(ring, np.linspace(0, 1, 80)), polygon).max() <= tolerance
    assert KDTree(on_beziers(ring, np.linspace(0, 1, 20_000))).query(polygon)[0].max() < 0.01


def test_a_straight_side_needs_no_vertices():
    assert Ring.from_polygon(SQUARE).polygon(1e-3).tolist() == [list(point) for point in SQUARE]
    assert Ring(SQUARE, [True, True, False, False]).polygon(0.01)[:2].tolist() == [[0, 0], [10, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_the_area_is_that_of_a_fine_polygon(seed):
    ring = random_ring(seed, corners=0.3)
    x, y = ring.polygon(1e-5).T
    assert ring.area == pytest.approx(abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2, abs=0.01)


def test_a_ring_is_an_immutable_value():
    points = np.array(SQUARE, float)
    ring = Ring(points)
    points[0] = 5
    copy = pickle.loads(pickle.dumps(ring))
    assert ring == copy == Ring(SQUARE) != replace(ring, is_hole=True)
    assert hash(ring) == hash(copy)
    with pytest.raises(ValueError, match="read-only"):
        copy.control_points[0] = 1
    with pytest.raises(AttributeError):
        ring.is_hole = True


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"control_points": SQUARE[:2]}, "at least 3"),
        ({"control_points": [1, 2, 3]}, r"\(N, 2\)"),
        ({"control_points": [(0, 0), (1,), (2, 2)]}, "numbers"),
        ({"control_points": [(0, 0), (1, np.nan), (2, 2)]}, "finite"),
        ({"control_points": [(0, 0), (1, 1e30), (2, 2)]}, "within"),
        ({"corners": [True]}, "4 corner flags"),
        ({"spans": [1, 1, 0, 1]}, "positive"),
        ({"spans": [1, 1, np.nan, 1]}, "positive"),
        ({"spans": ["a", "b", "c", "d"]}, "numbers"),
        ({"degree": 4}, "2 or 3"),
        ({"degree": 2, "corners": [1, 0, 0, 0]}, "no corners"),
    ],
)
def test_a_bad_ring_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Ring(**{"control_points": SQUARE, **arguments})


@pytest.mark.parametrize("tolerance", [0, -1, np.nan])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="tolerance"):
        Ring(SQUARE).polygon(tolerance)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 8, 50])
def test_least_squares_equals_a_dense_solver(count):
    random = np.random.default_rng(count)
    rows = 12 * count
    firsts, basis = np.arange(rows) % count - 1, random.random((rows, 4))
    targets, weights = random.uniform(0, 100, (rows, 2)), random.uniform(0.1, 2, rows)
    matrix = np.zeros((rows, count))
    np.add.at(matrix, (np.arange(rows)[:, None], (firsts[:, None] + np.arange(4)) % count), basis)
    expected = np.linalg.lstsq(matrix * weights[:, None] ** 0.5, targets * weights[:, None] ** 0.5)[0]
    np.testing.assert_allclose(least_squares(firsts, basis, targets, weights, count), expected, atol=1e-6)


def test_a_control_point_without_data_follows_its_neighbours():
    basis, targets = np.tile([1.0, 0, 0, 0], (2, 1)), np.array([[0.0, 0], [10, 20]])
    points = least_squares(np.array([0, 2]), basis, targets, np.ones(2), 4)
    np.testing.assert_allclose(points, [(0, 0), (5, 10), (10, 20), (5, 10)], atol=1e-4)
