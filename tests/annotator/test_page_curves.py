"""The page's spline code, run in the browser and held to Python's."""

import numpy as np
import pytest

from fineline import Ring, Shape
from fineline.formats import native


@pytest.fixture
def call(serve, visit):
    """Calls a function of the page's curve modules on each (ring, *arguments)."""
    tab = visit(serve())

    def run(module, function, calls):
        arguments = [[native.shape_to_json(Shape([ring], 1, 1))["rings"][0], *rest] for ring, *rest in calls]
        script = f"import('/curves/{module}.js').then((module) => argument.map((a) => module.{function}(...a)))"
        results = tab.ask(script, arguments)
        return results if module == "spline" else native.shape_from_json({"rings": results}, 1, 1).rings

    return run


def rings():
    random = np.random.default_rng(0)
    for count in [4, 5, 6, 9, 30] * 4:
        corners = random.random(count) < random.choice([0, 0.2, 0.6, 1])
        yield Ring(random.uniform(0, 500, (count, 2)), corners, random.uniform(0.2, 5, count) ** 2, 3, count == 5)


def handles(ring):
    return ring.beziers()[:, 0]


def split(segment, t):
    """De Casteljau's two halves (2, 4, 2) of a Bézier segment."""
    rows = [segment]
    while len(rows[-1]) > 1:
        rows.append(rows[-1][:-1] * (1 - t) + rows[-1][1:] * t)
    return np.array([[row[0] for row in rows], [row[-1] for row in reversed(rows)]])


def test_the_page_draws_the_same_curve_as_python(call):
    cases = [*rings(), *(Ring(ring.control_points[:3]) for ring in rings())]
    cases += [Ring(ring.control_points, degree=2) for ring in rings()]
    for ring, segments in zip(cases, call("spline", "beziers", [(ring,) for ring in cases]), strict=True):
        np.testing.assert_allclose(segments, ring.beziers(), atol=1e-9)


def test_adding_a_handle_leaves_the_curve_as_it_is_and_removing_it_undoes_that(call):
    cases = [(ring, i, t) for ring in rings() for i, t in [(0, 0.5), (2, 0.05), (len(ring.spans) - 1, 0.7)]]
    added = call("handles", "addHandle", cases)
    removed = call("handles", "removeHandle", [(ring, i + 1) for ring, (_, i, _) in zip(added, cases, strict=True)])
    for (ring, i, t), more, again in zip(cases, added, removed, strict=True):
        before = ring.beziers()
        np.testing.assert_allclose(more.beziers(), [*before[:i], *split(before[i], t), *before[i + 1 :]], atol=1e-6)
        np.testing.assert_allclose(again.beziers(), before, atol=1e-6)
        assert more.is_hole == again.is_hole == ring.is_hole


def test_an_edit_of_one_handle_leaves_the_others_where_they_are(call):
    cases = list(rings())
    moved = call("handles", "moveHandle", [(ring, 1, [20, 30]) for ring in cases])
    toggled = call("handles", "toggleCorner", [(ring, 1) for ring in cases])
    removed = call("handles", "removeHandle", [(ring, 1) for ring in cases])
    for ring, dragged, switched, fewer in zip(cases, moved, toggled, removed, strict=True):
        before = handles(ring)
        np.testing.assert_allclose(handles(dragged), [before[0], (20, 30), *before[2:]], atol=1e-6)
        np.testing.assert_allclose(handles(switched), before, atol=1e-6)
        np.testing.assert_allclose(handles(fewer), np.delete(before, 1, 0), atol=1e-6)
        assert np.flatnonzero(switched.corners != ring.corners).tolist() == [1]
