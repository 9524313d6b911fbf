"""Masks that touch share their border; all others are refined as if alone."""

import numpy as np
import pytest

import fineline as fl
from fineline.evaluation.figures import distances, ellipse, figure, on_grid, photograph
from fineline.refinement.neighbours import neighbourhoods

YS = np.linspace(0, 240, 241)
WAVE = np.column_stack([120 + 15 * np.sin(YS / 17), YS])


def cover(shapes):
    return np.sum([shape.mask() for shape in shapes], axis=0)


def test_a_wavy_border_has_no_gap_and_no_overlap():
    truths = [figure(np.concatenate([WAVE, [(x, 240), (x, 0)]])) for x in (0, 240)]
    left = on_grid(truths[0])
    shapes = fl.refine(photograph(*truths), [left, ~left])
    assert (cover(shapes) == 1).all()
    assert sum(shape.area for shape in shapes) == pytest.approx(240 * 240)
    assert distances(WAVE, shapes[0].rings[0].polygon(0.01)).mean() < 0.2


def test_two_halves_of_a_disk_share_a_border_that_ends_on_its_rim():
    disk, left = figure(ellipse((120, 120), 80)), figure(np.concatenate([WAVE, [(0, 240), (0, 0)]]))
    halves = [fl.Shape.from_field(np.minimum(disk.alpha(), side), 0.5) for side in (left.alpha(), 1 - left.alpha())]
    masks = [on_grid(disk) & on_grid(left), on_grid(disk) & ~on_grid(left)]
    image = photograph(*halves)
    shapes = fl.refine(image, masks)
    assert cover(shapes).max() == 1
    assert cover(shapes)[figure(ellipse((120, 120), 77)).mask()].all()
    assert min(shape.iou(half) for shape, half in zip(shapes, halves, strict=True)) > 0.99
    assert fl.refine(image, masks[::-1]) == shapes[::-1]


def test_an_object_that_fills_a_hole_shares_its_whole_outline():
    core = figure(ellipse((120, 120), 30))
    shapes = fl.refine(photograph(core), [on_grid(core), ~on_grid(core)])
    assert (cover(shapes) == 1).all()
    assert shapes[0].iou(core) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_cells_that_tile_a_photo_still_tile_it(photo, seed):
    sites = np.random.default_rng(seed).uniform(0, (600, 400), (25, 2))
    cells = np.linalg.norm(np.indices((150, 100)).T[:, :, None] * 4 - sites, axis=3).argmin(2).repeat(4, 0).repeat(4, 1)
    assert (cover(fl.refine(photo, [cells == cell for cell in range(25)])) == 1).all()


def test_nested_overlapping_and_separate_masks_are_refined_as_if_alone(photo):
    disks = [(250, 200, 120), (250, 200, 50), (350, 200, 70), (520, 80, 40)]
    masks = [on_grid(figure(ellipse((x, y), radius), size=(600, 400))) for x, y, radius in disks]
    for mask, together in zip(masks, fl.refine(photo, masks), strict=True):
        (alone,) = fl.refine(photo, mask)[0].rings
        np.testing.assert_allclose(together.rings[0].control_points, alone.control_points, atol=0.01)


def test_no_two_neighbours_in_a_group_overlap():
    def block(x0, y0, x1, y1):
        return fl.Shape.from_polygons([[(x0, y0), (x1, y0), (x1, y1), (x0, y1)]], 100, 100)

    whole, part, beside, diagonal = (
        block(0, 0, 50, 50),
        block(40, 10, 50, 20),
        block(50, 0, 80, 50),
        block(80, 50, 90, 60),
    )
    assert sorted(neighbourhoods([part, whole, beside, diagonal, fl.Shape.empty(100, 100)])) == [[0], [1, 2], [3], [4]]
