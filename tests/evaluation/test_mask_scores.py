import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.mask import encode
from scipy import ndimage
from typer.testing import CliRunner

import fineline as fl
from fineline.cli.evaluate import app
from fineline.evaluation.comparison import compare_masks
from fineline.evaluation.masks import score_shape
from fineline.formats import LabelledPhoto, write_labels


def box(x0, y0, x1, y1):
    return fl.Shape.from_polygons([[(x0, y0), (x1, y0), (x1, y1), (x0, y1)]], 100, 80)


def save(folder, name, shape):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shape.mask()).save(folder / name)
    return folder


@pytest.mark.parametrize("seed", range(10))
def test_overlaps_on_crops_equal_those_on_whole_masks(seed):
    random = np.random.default_rng(seed)
    points = random.uniform(-20, 60, (6, 2)) + 5 * seed
    shapes = [fl.Shape([fl.Ring(points + random.normal(0, 2, (6, 2)))], 100, 80) for _ in range(2)]
    a, b = (shape.mask() for shape in shapes)
    bands = [mask & ~ndimage.binary_erosion(mask, np.ones((5, 5)), border_value=1) for mask in (a, b)]
    rims = [mask & ~ndimage.binary_erosion(mask, border_value=1) for mask in (a, b)]
    near = [(ndimage.distance_transform_edt(~other)[own] <= 1).mean() for own, other in (rims, rims[::-1])]
    expected = [(x & y).sum() / (x | y).sum() for x, y in ((a, b), bands)] + [2 * np.prod(near) / sum(near)]
    assert score_shape(*shapes)[:3] == pytest.approx(expected)


def test_void_pixels_count_for_neither_side():
    assert score_shape(box(10, 10, 55, 50), box(10, 10, 50, 50), void=box(50, 0, 60, 80))[:3] == (1, 1, 1)


def test_objects_are_paired_whatever_their_order(tmp_path):
    truth = [LabelledPhoto.of("a.jpg", [box(0, 0, 20, 20), box(50, 50, 70, 70), box(80, 0, 90, 10)])]
    truth.append(LabelledPhoto.of("b.jpg", [box(5, 5, 9, 9)]))
    found = [LabelledPhoto.of("A.png", [box(50, 50, 70, 60), box(30, 30, 40, 40), box(0, 0, 20, 20)])]
    write_labels(truth, tmp_path / "truth.json")
    write_labels(found, tmp_path / "found", "labelme")
    scores, *counts = compare_masks(tmp_path / "found", tmp_path / "truth.json")
    assert counts == [2, 4, 2, 1]
    assert (scores.iou, scores.frechet, scores.points) == pytest.approx((1.5 / 4, 10 / 2, 4), abs=0.01)


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme", "cvat", "voc", "png", "fineline"])
def test_every_format_scores_against_mask_pictures(tmp_path, format):
    shapes = {"a.v2": box(10, 10, 50, 40), "样品": box(30, 20, 100, 80)}
    for name, shape in shapes.items():
        save(tmp_path / "photos", f"{name}.jpg", shape)
        save(tmp_path / "truth", f"{name}.png", shape)
    labels = [LabelledPhoto.of(tmp_path / "photos" / f"{name}.jpg", [shape]) for name, shape in shapes.items()]
    write_labels(labels, tmp_path / "out", format)
    photos = tmp_path / "photos" if format == "yolo" else None
    assert compare_masks(tmp_path / "out", tmp_path / "truth", photos).scores[:4] == pytest.approx(
        (1, 1, 1, 0), abs=0.3
    )
    assert compare_masks(tmp_path / "truth", tmp_path / "out", photos).scores.iou == 1


def test_a_coco_results_list_names_photos_by_id(tmp_path):
    shapes = {7: box(0, 0, 20, 20), 12: box(30, 30, 60, 50)}
    for number, shape in shapes.items():
        save(tmp_path / "truth", f"{number:012}.png", shape)
    runs = {number: encode(np.asfortranarray(shape.mask())) for number, shape in shapes.items()}
    results = [
        {"image_id": number, "category_id": 1, "segmentation": rle | {"counts": rle["counts"].decode()}}
        for number, rle in runs.items()
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert compare_masks(tmp_path / "results.json", tmp_path / "truth").scores.iou == 1


def test_the_command_prints_a_table_or_json(tmp_path):
    found, truth = save(tmp_path / "p", "a.png", box(0, 0, 20, 10)), save(tmp_path / "t", "a.png", box(0, 0, 20, 20))
    table = CliRunner().invoke(app, ["masks", str(found), str(truth)]).stdout
    assert table.splitlines()[0].split() == ["IoU", "0.500"]
    scores = json.loads(CliRunner().invoke(app, ["masks", str(found), str(truth), "--json"]).stdout)
    assert (scores["iou"], scores["points"], scores["objects"], scores["missed"]) == (0.5, 4, 1, 0)


def test_sets_that_cannot_be_compared_are_refused(tmp_path):
    for folder, names in {"ab": "ab", "cd": "cd", "nested": ["x/a", "y/a"]}.items():
        for name in names:
            save(tmp_path / folder, f"{name}.png", box(0, 0, 9, 9))
    with pytest.raises(fl.InputError, match="no photo in common"):
        compare_masks(tmp_path / "ab", tmp_path / "cd")
    with pytest.raises(fl.InputError, match="cannot tell which"):
        compare_masks(tmp_path / "nested", tmp_path / "ab")
    with pytest.raises(fl.InputError, match="no outlined object"):
        compare_masks(tmp_path / "ab", save(tmp_path / "empty", "a.png", fl.Shape.empty(100, 80)))
    with pytest.raises(fl.InputError, match="aspect ratio"):
        compare_masks(tmp_path / "ab", save(tmp_path / "wide", "a.png", box(0, 0, 9, 9).scaled(300, 80)))
