"""The default refinement on drawn figures, whose true outline is known."""

import cv2
import numpy as np
import pytest

import fineline as fl
from fineline.evaluation.figures import distances, ellipse, figure, on_grid, photograph, rectangle, star
from fineline.refinement.chains import Chains
from fineline.refinement.rays import crossings

CENTRE = (121.3, 118.6)


def refined(truth, seed=0, **options):
    return fl.refine(photograph(truth, seed=seed), on_grid(truth), **options)[0]


def outline(shape):
    (ring,) = shape.rings
    return ring.polygon(0.002)


@pytest.mark.parametrize("radius", [20, 47.5, 90])
def test_a_disk_on_a_grid_becomes_the_circle(radius):
    circle = ellipse(CENTRE, radius)
    shape = refined(figure(circle))
    assert distances(circle, outline(shape)).mean() < 0.15
    assert not shape.rings[0].corners.any()


@pytest.mark.parametrize("tilt", [0.1, 0.4, 0.8, 1.2])
def test_a_stepped_rectangle_gets_four_corners_and_four_straight_sides(tilt):
    corners = rectangle(CENTRE, 130, 80, tilt)
    (ring,) = refined(figure(corners)).rings
    assert ring.corners.tolist() == [True] * 4
    assert np.linalg.norm(corners[:, None] - ring.control_points, axis=2).min(1).max() < 0.75


def test_rounded_corners_stay_round():
    arcs = [ellipse(centre, 6)[180 * k : 180 * k + 181] for k, centre in enumerate(rectangle(CENTRE, 120, 70, 0))]
    shape = refined(figure(np.concatenate(arcs)))
    assert distances(outline(shape), np.concatenate(arcs)).max() < 0.6


@pytest.mark.parametrize("tilt", [0.1, 0.5, 0.9])
def test_a_star_keeps_its_tips(tilt):
    vertices = star(CENTRE, 90, tilt)
    (ring,) = refined(figure(vertices)).rings
    assert np.linalg.norm(vertices[:, None] - ring.control_points[ring.corners], axis=2).min(1).max() < 1.5


@pytest.mark.parametrize("centre", [(120, 120), (122, 122), (121.3, 118.6), (120.5, 123)])
def test_a_small_disk_stays_round(centre):
    truth = figure(ellipse(centre, 6))
    shape = refined(truth)
    assert shape.iou(truth) >= 0.93
    assert not shape.rings[0].corners.any()


def test_a_big_ellipse_has_a_handful_of_handles():
    truth = figure(ellipse((300, 200), 250, 150, 0.1), size=(600, 400))
    assert len(refined(truth).rings[0].control_points) <= 12


def test_a_ring_keeps_its_hole():
    truth = figure(ellipse(CENTRE, 70), ellipse(CENTRE, 25))
    shape = refined(truth)
    assert [ring.is_hole for ring in shape.rings] == [False, True]
    assert shape.iou(truth) > 0.995


def test_an_object_in_two_parts_stays_one_object():
    truth = fl.Shape([fl.Ring.from_polygon(ellipse(centre, 30)) for centre in ((60, 70), (170, 160))], 240, 240)
    shape = refined(truth)
    assert [ring.is_hole for ring in shape.rings] == [False, False]
    assert shape.iou(truth) > 0.99


@pytest.mark.parametrize(("width", "shift"), [(2, 0), (3, 0), (3, 2), (6, 3)])
def test_a_wire_neither_breaks_nor_crosses_itself(width, shift):
    xs = np.linspace(20, 220, 201)
    spine = xs + 1j * (120 + 30 * np.sin(xs / 25))
    across = 0.5j * width * np.gradient(spine) / np.abs(np.gradient(spine))
    wire = np.concatenate([spine - across, (spine + across)[::-1]])
    truth = figure(np.column_stack([wire.real, wire.imag]))
    (shape,) = fl.refine(photograph(truth), np.roll(truth.mask(), shift, 0))
    assert not len(crossings(Chains.join([outline(shape)], [True])))
    assert cv2.connectedComponents(shape.mask().view(np.uint8))[0] == 2
    assert shape.iou(truth) > 0.88


@pytest.mark.parametrize("centre", [(20.3, 120), (10, 15), (230, 225), (120, 200)])
def test_an_object_cut_by_the_frame_follows_it_exactly(centre):
    truth = figure(ellipse(centre, 70))
    points = outline(shape := refined(truth))
    assert points.min() >= 0
    assert points.max() <= 240
    assert shape.iou(truth) > 0.99
    on_frame = points[((points == 0) | (points == 240)).any(1)]
    assert len(on_frame) == (2 if 120 in centre else 3)
    assert distances(on_frame, ellipse(centre, 70).clip(0, 240)).max() < 0.75


def test_a_polygon_that_reaches_beyond_the_frame_is_cut_to_it():
    truth = figure(rectangle((10, 120), 200, 80, 0.3))
    (shape,) = fl.refine(photograph(truth), [truth])
    assert shape.rings[0].corners.sum() == 4
    assert outline(shape).min() == 0
    assert shape.iou(truth) > 0.99


@pytest.mark.parametrize(("side", "cell", "blur"), [(480, 12, 0), (1600, 16, 1), (2400, 40, 2)])
def test_a_coarse_mask_is_searched_as_far_as_it_needs(side, cell, blur):
    edge = ellipse((0.51 * side, 0.48 * side), 0.3 * side, 0.2 * side, 0.4)
    truth = figure(edge, size=(side, side))
    (shape,) = fl.refine(photograph(truth, blur=blur), on_grid(truth, cell))
    assert distances(edge, outline(shape)).mean() < 0.15 + 0.15 * blur


def test_a_fine_mask_on_a_large_photo_keeps_its_detail():
    turn = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    teeth = (300 + 4 * np.sin(120 * turn))[:, None] * np.column_stack([np.cos(turn), np.sin(turn)]) + (2500, 400)
    truth = figure(teeth, size=(5000, 800))
    (shape,) = fl.refine(photograph(truth), truth.mask())
    assert distances(teeth, outline(shape)).mean() < 0.25
