import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from fineline.errors import InputError
from fineline.geometry import Ring, Shape


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def speckle(seed):
    random = np.random.default_rng(seed)
    return random.random(random.integers(1, 40, 2)) < random.uniform(0.2, 0.9)


def centres(height, width):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5


def test_a_block_has_its_corners_and_area():
    mask = np.zeros((20, 30), bool)
    mask[:10, :10] = True
    shape = Shape.from_mask(mask)
    assert shape.rings == (Ring.from_polygon(square(0, 10)),)
    assert (shape.area, shape.bounds, shape.width, shape.height) == (100, (0, 0, 10, 10), 30, 20)


@pytest.mark.parametrize("mask", [np.ones((1, 1)), np.ones((7, 16)), np.zeros((3, 3)), *map(speckle, range(30))])
def test_a_mask_comes_back_exactly(mask):
    for stored in (mask, np.asfortranarray(mask), mask[::-1, ::-1], mask.astype(np.uint8) * 255):
        shape, expected = Shape.from_mask(stored), stored != 0
        np.testing.assert_array_equal(shape.mask(), expected)
        np.testing.assert_array_equal(shape.alpha(), expected)
        assert shape.area == expected.sum()
        assert bool(shape) == expected.any()


@pytest.mark.parametrize("seed", range(20))
def test_parts_are_the_connected_pieces_with_their_own_holes(seed):
    mask = speckle(seed)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    shape = Shape.from_mask(mask)
    parts = [replace(shape, rings=(outer, *holes)).mask() for outer, holes in shape.parts()]
    assert sorted(part.tobytes() for part in parts) == sorted((labels == n + 1).tobytes() for n in range(count))


@pytest.mark.parametrize("seed", range(10))
def test_runs_are_the_masks(seed):
    shape = Shape([Ring(np.random.default_rng(seed).uniform(-10, 40, (9, 2)))], 30, 25)
    rows, changes = np.nonzero(np.diff(shape.mask(), prepend=False, append=False))
    assert [array.tolist() for array in shape.runs()] == [rows[::2].tolist(), changes.reshape(-1, 2).tolist()]


def test_nested_rings_and_a_stray_hole():
    outer, island = Ring.from_polygon(square(0, 20)), Ring.from_polygon(square(4, 16))
    lake, pond, stray = (Ring.from_polygon(square(*ends), True) for ends in [(2, 18), (6, 14), (22, 25)])
    assert Shape([pond, outer, stray, island, lake], 30, 30).parts() == [(outer, [lake]), (stray, []), (island, [pond])]


def test_ten_thousand_parts_with_holes():
    mask = np.tile(np.pad([[1, 1, 1], [1, 0, 1], [1, 1, 1]], (0, 1)), (100, 100)).astype(bool)
    shape = Shape.from_mask(mask)
    assert [len(holes) for _, holes in shape.parts()] == [1] * 10_000
    np.testing.assert_array_equal(shape.mask(), mask)


def test_a_small_object_in_a_huge_frame_stays_small():
    def use():
        shape = Shape.from_mask(np.ones((10, 10)), origin=(19_000, 12_000), size=(20_000, 12_500))
        assert (shape.crop()[1:], shape.alpha_crop()[0].sum(), shape.iou(shape)) == ((19_000, 12_000), 100, 1)
        assert shape.contains([(19_005, 12_005), (5, 5)]).tolist() == [True, False]

    use()  # compiles
    tracemalloc.start()
    use()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize("seed", range(20))
def test_a_field_keeps_each_cell_on_its_side(seed):
    random = np.random.default_rng(seed)
    field = random.normal(size=random.integers(1, 30, 2)).round(1)
    field.flat[random.integers(field.size, size=3)] = np.nan, np.inf, -np.inf
    shape = Shape.from_field(field)
    np.testing.assert_array_equal(shape.mask(), field > 0)
    np.testing.assert_array_equal(shape.contains(centres(*field.shape).reshape(-1, 2)), (field > 0).ravel())


def test_a_field_is_traced_between_its_cells():
    field = 30 - np.linalg.norm(centres(25, 50) * (2, 4) + (7, 3) - (55.3, 50.8), axis=-1)
    (ring,) = Shape.from_field(field, origin=(7, 3), step=(2, 4), size=(120, 110)).rings
    assert np.abs(np.linalg.norm(ring.control_points - (55.3, 50.8), axis=1) - 30).max() < 0.08


def test_a_field_follows_the_frame():
    (ring,) = Shape.from_field(np.ones((4, 4)), step=(4, 4), size=(15, 14)).rings
    assert sorted(ring.control_points.tolist()) == [[0, 0], [0, 14], [15, 0], [15, 14]]
    half = Shape.from_field(centres(4, 4)[..., 0], 1.75, step=(4, 4))
    assert (half.bounds, half.area, len(half.rings[0].control_points)) == ((7, 0, 16, 16), 9 * 16, 4)


def test_rasters_do_not_drift():
    shape = Shape.from_polygons([square(2.6, 7.6)], 10, 10)
    crop, x, y = shape.crop()
    assert (crop.shape, crop.all(), x, y) == ((5, 5), True, 3, 3)
    side = np.array([0, 0, 0.4, 1, 1, 1, 1, 0.6, 0, 0])
    np.testing.assert_allclose(shape.alpha(), np.outer(side, side), atol=1 / 64)


def test_alpha_has_the_curves_area_and_centre():
    shape = Shape([Ring(np.array(square(5, 35)) + np.array([0.3, 0.7]))], 40, 40)
    alpha = shape.alpha()
    assert alpha.sum() == pytest.approx(shape.area, rel=2e-3)
    np.testing.assert_allclose(np.tensordot(alpha, centres(40, 40), 2) / alpha.sum(), (20.3, 20.7), atol=0.005)


def test_neighbours_share_no_pixel_and_leave_none():
    border = [(4.5, 0), (2.5, 2.5), (7.5, 7.5), (4.5, 10)]
    left, right = (Shape.from_polygons([[(x, 0), *border, (x, 10)]], 10, 10) for x in (0, 10))
    assert (left.mask() ^ right.mask()).all()
    np.testing.assert_allclose(left.alpha() + right.alpha(), 1, atol=1e-6)


def test_what_lies_outside_the_image_is_cut_off():
    shape = Shape.from_polygons([square(-1e8, 4)], 10, 10)
    assert (shape.bounds, shape.mask().sum(), shape.alpha().sum()) == ((0, 0, 4, 4), 16, 16)
    beyond = Shape.from_polygons([square(20, 30), square(-9, -5)], 10, 10)
    assert (beyond.crop()[0].shape, beyond.alpha().sum()) == ((0, 0), 0)


def test_bridges_become_holes_and_parts_again():
    hole, part = square(3, 6), square(12, 15)
    bridged = [(0, 0), *hole, hole[0], (0, 0), (10, 0), (10, 10), *part, part[0], (10, 10), (0, 10), (0, 0)]
    for start in range(len(bridged)):
        shape = Shape.from_polygons([bridged[start:] + bridged[:start]], 20, 20)
        assert sorted((ring.area, ring.is_hole) for ring in shape.rings) == [(9, False), (9, True), (100, False)]


def test_polygons_are_a_union():
    overlapping = Shape.from_polygons([square(0, 10), square(5.3, 15)], 20, 20)
    expected = np.zeros((20, 20), bool)
    expected[:10, :10] = expected[5:15, 5:15] = True
    np.testing.assert_array_equal(overlapping.mask(), expected)
    assert Shape.from_polygons([square(0, 10), square(3, 6)], 20, 20).mask().sum() == 100
    apart = Shape.from_polygons([square(0, 4.2), square(5.3, 15)], 20, 20)
    assert apart.rings == (Ring.from_polygon(square(0, 4.2)), Ring.from_polygon(square(5.3, 15)))


@pytest.mark.parametrize("seed", range(20))
def test_random_polygons_cover_what_any_of_them_covers(seed):
    random = np.random.default_rng(seed)
    polygons = random.uniform(0, 12, (3, 5, 2)) + random.uniform(0, 28, (3, 1, 2))
    expected = np.any([Shape.from_polygons([polygon], 40, 40).mask() for polygon in polygons], axis=0)
    np.testing.assert_array_equal(Shape.from_polygons(polygons, 40, 40).mask(), expected)


def test_degenerate_polygons_are_nothing():
    assert not Shape.from_polygons([[], [(1, 1)], [(1, 1), (5, 5)], [(1, 1)] * 4, [(1, 1), (5, 5), (1, 1)]], 9, 9)


def test_scaling_and_iou():
    shape = Shape([Ring.from_polygon(square(0, 10))], 20, 20, "cup", 0.5)
    assert shape.scaled(40, 60) == Shape([Ring.from_polygon([(0, 0), (20, 0), (20, 30), (0, 30)])], 40, 60, "cup", 0.5)
    assert shape.iou(Shape.from_polygons([square(5, 15)], 20, 20)) == 25 / 175
    assert shape.iou(Shape.empty(20, 20)) == 0


def test_a_shape_is_an_immutable_value():
    shape = Shape.from_mask(speckle(0))
    assert pickle.loads(pickle.dumps(shape)) == shape != replace(shape, label="cup")
    with pytest.raises(AttributeError):
        shape.label = "cup"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Shape.from_mask(np.zeros((2, 2, 3))),
        lambda: Shape.from_mask(np.zeros((0, 4))),
        lambda: Shape.from_field(np.zeros((2, 2)), step=(0, 1)),
        lambda: Shape([square(0, 1)], 5, 5),
        lambda: Shape.empty(2.5, 5),
        lambda: Shape.from_polygons([[0, 0, 1, 1, 2, 0]], 5, 5),
    ],
)
def test_bad_input_is_refused(make):
    with pytest.raises(InputError):
        make()
