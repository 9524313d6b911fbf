import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.io import savemat
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage import morphology
from typer.testing import CliRunner

from fineline.cli.evaluate import app
from fineline.errors import InputError
from fineline.evaluation.comparison import compare_edges
from fineline.evaluation.edge_matching import MAX_DISTANCE, Matcher, thin
from fineline.evaluation.edges import edge_scores


def blobs(seed, size=(60, 70)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=size), 1 + seed % 3) > 0


@pytest.mark.parametrize("seed", range(6))
def test_thinning_is_scikit_images(seed):
    np.testing.assert_array_equal(thin(blobs(seed)), morphology.thin(blobs(seed)))


@pytest.mark.parametrize("seed", range(3))
def test_matching_follows_the_cheapest_assignment(seed):
    def wander(seed, size=(70, 90)):
        return np.pad(thin(blobs(seed, size)), ((0, 250), (0, 390)))

    edges, truths = wander(3 * seed), [wander(3 * seed + offset) for offset in (1, 2, 4)]
    radius, found, matched = MAX_DISTANCE * np.hypot(*edges.shape), 0, set()
    for truth in truths:
        distances = cdist(np.argwhere(truth), np.argwhere(edges))
        rows, columns = linear_sum_assignment(np.where(distances <= radius, distances, 1e4))
        near = columns[distances[rows, columns] <= radius]
        found, matched = found + len(near), matched | set(near)
    counts = Matcher(truths).count(edges)
    assert (counts[0], counts[1], counts[3]) == (found, np.sum(truths), edges.sum())
    assert counts[2] == pytest.approx(len(matched), rel=0.02)


def test_scores_of_a_straight_precision_recall_curve():
    recalls = np.arange(100, -1, -1)
    counts = np.column_stack([recalls, [100] * 101, 100 - recalls, [100] * 101])
    scores = edge_scores([counts])
    assert scores[:5] == pytest.approx((0.5, 0.5, 0.505, 0.5, 0.5))


def write_case(folder, shift, value=255):
    truth = np.zeros((320, 480), np.uint8)
    truth[100, 50:400] = 1
    (folder / "truth").mkdir()
    (folder / "edges").mkdir()
    cells = np.empty((1, 2), object)
    cells[0] = [{"Boundaries": truth}] * 2
    savemat(folder / "truth" / "a.mat", {"groundTruth": cells})
    Image.fromarray(np.roll(truth, shift, axis=0) * value).save(folder / "edges" / "a.png")
    return folder / "edges", folder / "truth"


@pytest.mark.parametrize(("shift", "value", "ods"), [(4, np.uint8(200), 1), (4, np.uint16(30_000), 1), (5, 255, 0)])
def test_an_edge_matches_within_the_protocols_distance(tmp_path, shift, value, ods):
    result = CliRunner().invoke(app, ["edges", *map(str, write_case(tmp_path, shift, value)), "--json"])
    assert [json.loads(result.stdout)[key] for key in ("ods", "ois", "r50")] == [ods] * 3


def test_bad_input_is_named(tmp_path):
    edges, truth = write_case(tmp_path, 0)
    with pytest.raises(InputError, match="thresholds"):
        compare_edges(edges, truth, 0)
    Image.new("L", (320, 480)).save(edges / "a.png")
    with pytest.raises(InputError, match=r"a\.png is 320×480, but .*a\.mat is 480×320"):
        compare_edges(edges, truth)
    (truth / "b.mat").write_text("not MATLAB")
    with pytest.raises(InputError, match=r"no edge picture for 1 of 2 truths, such as b\.mat"):
        compare_edges(edges, truth)
    with pytest.raises(InputError, match=r"b\.mat: not a BSDS500 file"):
        compare_edges(edges, truth / "b.mat")


def test_the_authors_own_check(data):
    check = data / "bsds500" / "check"
    _, _, _, ods, _, _, ois, ap = np.loadtxt(check / "test_2" / "eval_bdry.txt")
    assert compare_edges(check / "png", check / "groundTruth", 5)[:3] == pytest.approx((ods, ois, ap), abs=0.002)
