import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from fineline.formats import FORMATS


@pytest.fixture(params=[name for name, item in FORMATS.items() if item.readable])
def readable(request):
    return request.param


@pytest.fixture
def add_photo(tmp_path):
    """Makes a grey photo under tmp_path."""

    def add(name="photos/a.jpg", size=(40, 30), **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (90, 90, 90)).save(path, **options)
        return path

    return add


@pytest.fixture
def add_file(tmp_path):
    """Makes a file under tmp_path from text, bytes, an array of pixels or a JSON value."""

    def add(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            content = content if isinstance(content, (str, bytes)) else json.dumps(content, ensure_ascii=False)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return add


@pytest.fixture(scope="session")
def coco_masks():
    """Each annotation of a COCO file with its mask, as pycocotools decodes it."""

    def decode(path):
        whole = json.loads(path.read_bytes())
        sizes = {image["id"]: (image["height"], image["width"]) for image in whole["images"]}
        for item in whole["annotations"]:
            packed = item["segmentation"]
            if isinstance(packed, list):
                packed = coco_mask.merge(coco_mask.frPyObjects(packed, *sizes[item["image_id"]]))
            elif isinstance(packed["counts"], list):
                packed = coco_mask.frPyObjects(packed, *packed["size"])
            yield item, coco_mask.decode(packed).astype(bool)

    return lambda path: list(decode(path))


@pytest.fixture
def rich_coco(add_photo, add_file):
    """A COCO file with one of everything, for photos/a.jpg and photos/b.jpg."""
    add_photo("photos/a.jpg")
    add_photo("photos/b.jpg")
    person = {
        "id": 3,
        "name": "人 <&\"'>",
        "supercategory": "être",
        "keypoints": ["nose", "tail"],
        "skeleton": [[1, 2]],
    }
    common = {"image_id": 17, "category_id": 3, "iscrowd": 0}
    annotations = [
        common
        | {"id": 900, "segmentation": [[2, 2, 12, 2, 12, 12, 2, 12]], "bbox": [2, 2, 10, 10], "area": 100}
        | {"keypoints": [5, 5, 2, 0, 0, 0], "num_keypoints": 1, "score": 0.75, "checked": {"by": None, "rounds": [1]}}
        | {"attributes": {"occluded": False, "blurred": True, "age": 31, "code": "007", "tags": ["x"]}},
        common
        | {"id": 7, "category_id": 11, "iscrowd": 1, "bbox": [20, 5, 1, 10], "area": 10}
        | {"segmentation": {"size": [30, 40], "counts": [605, 10, 585]}},
    ]
    images = [
        {"id": 17, "file_name": "a.jpg", "width": 40, "height": 30, "license": 1, "split": "val"},
        {"id": 4, "file_name": "b.jpg", "width": 40, "height": 30, "split": "train"},
    ]
    whole = {"info": {"year": 2020}, "licenses": [{"id": 1}], "own": [1.5], "images": images}
    categories = [person, {"id": 8, "name": "unused"}, {"id": 11, "name": "no"}]
    return add_file("labels.json", whole | {"annotations": annotations, "categories": categories})
