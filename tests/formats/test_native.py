import json

import numpy as np
import pytest

from fineline import InputError, Ring, Shape
from fineline.formats import native
from fineline.formats.native import Label, Outline, Sheet

VERSION_1 = """{"format":"fineline","version":1,"width":40,"height":30,"done":true,"fields":{"split":"val"},"shapes":[
{"label":"washer","score":0.5,"rings":[{"points":[[0,0],[20,0],[20,20],[0,20]],"corners":[0,1,2,3]},\
{"points":[[4,4],[16,4],[10,16]],"spans":[1,2,3],"hole":true}],"fields":{"id":7}},
{"rings":[{"points":[[25,5],[35,5],[30,15]],"degree":2}]}
]}
"""


def random_sheet(seed):
    random = np.random.default_rng(seed)

    def ring():
        count = random.integers(3, 12)
        corners, spans = random.random(count) < 0.3, random.uniform(0.1, 9, count)
        return Ring(random.uniform(-5, 105, (count, 2)), corners, spans, is_hole=random.random() < 0.5)

    labels = [None, "", 'été\n样品 "<b>"']
    shapes = [Shape([ring() for _ in range(n)], 100, 80, labels[n % 3], [None, 0.0][n % 2]) for n in range(seed % 5)]
    return Sheet(100, 80, tuple(Outline(shape, {"n": [seed, None]}) for shape in shapes), seed % 2 == 0)


@pytest.mark.parametrize("seed", range(10))
def test_curves_come_back_exactly(tmp_path, seed):
    sheet, path = random_sheet(seed), tmp_path / "a.jpg.fineline"
    native.write_sheet(path, sheet)
    assert native.read_sheet(path) == sheet
    assert native.peek_sheet(path) == (len(sheet.outlines), sheet.done)


@pytest.mark.parametrize(
    "content",
    [
        VERSION_1.encode(),
        VERSION_1.replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(json.loads(VERSION_1), indent=2, sort_keys=True).encode("utf-16"),
    ],
    ids=["as written", "from Notepad", "reformatted"],
)
def test_version_1_keeps_its_meaning(tmp_path, content):
    path = tmp_path / "a.jpg.fineline"
    path.write_bytes(content)
    square = Ring.from_polygon([(0, 0), (20, 0), (20, 20), (0, 20)])
    hole = Ring([(4, 4), (16, 4), (10, 16)], spans=[1, 2, 3], is_hole=True)
    washer = Outline(Shape([square, hole], 40, 30, "washer", 0.5), {"id": 7})
    blob = Outline(Shape([Ring([(25, 5), (35, 5), (30, 15)], degree=2)], 40, 30))
    assert native.read_sheet(path) == Sheet(40, 30, (washer, blob), True, {"split": "val"})
    assert native.peek_sheet(path) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (VERSION_1, "", "damaged"),
        (VERSION_1, "[]", "lacks"),
        ("\n]}\n", "", "damaged"),
        ('"version":1', '"version":2', "upgrade Fineline"),
        ('"version":1', '"version":"1"', "version"),
        ('"width":40', '"width":0', "0×30"),
        ('"width":40', '"width":true', "width"),
        ('"width":40,', "", '"width" is missing'),
        ('"label"', '"lable"', 'shape 1: "lable" is not a known key'),
        ("[0,1,2,3]", "[0,4]", "corner 4"),
        ("[25,5]", "[25]", "shape 2: .* different lengths"),
        ("[25,5]", '[25,"5"]', "finite numbers"),
        ("[25,5]", "[25,NaN]", "finite numbers"),
        ("[25,5],", "", "at least 3"),
        ("[1,2,3]", "[1,0,3]", "positive"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, old, new, cause):
    path = tmp_path / "a.jpg.fineline"
    path.write_text(VERSION_1.replace(old, new))
    with pytest.raises(InputError, match=f"a.jpg.fineline.*{cause}"):
        native.read_sheet(path)


def test_labels_keep_their_order_colours_and_fields(tmp_path):
    labels = [Label("zebra", "#00ff7f", {"id": 24}), Label("ant")]
    native.write_labels(tmp_path / native.LABELS_FILE, labels, {"year": 2017})
    assert native.read_labels(tmp_path / native.LABELS_FILE) == (labels, {"year": 2017})


def test_find_sheets_gives_photo_names_and_skips_junk(tmp_path):
    for name in ["a.png", "a.jpg", "sub/b.v2.jpg", "._a.jpg", ".trash/c.jpg", "labels"]:
        native.write_sheet(native.sheet_path(tmp_path, name), Sheet(1, 1))
    assert list(native.find_sheets(tmp_path)) == ["a.jpg", "a.png", "sub/b.v2.jpg"]
