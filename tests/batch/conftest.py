import json
import shutil

import pytest


@pytest.fixture
def coco_set(tmp_path, photo_path):
    """Makes photos/ with this many copies of the sample, and labels.json with two different objects on each."""

    def make(count):
        (tmp_path / "photos").mkdir()
        images, annotations = [], []
        for index in range(count):
            shutil.copy(photo_path, tmp_path / f"photos/{index:03}.jpg")
            images.append({"id": index + 1, "file_name": f"{index:03}.jpg", "width": 600, "height": 400})
            cup = [175 + index % 7, 110, 290, 20 + index % 5, 405, 110, 360, 270, 220, 270]
            for polygon in (cup, [20, 300, 60 + index % 11, 300, 60, 380]):
                item = {"id": len(annotations) + 1, "image_id": index + 1, "category_id": 1, "iscrowd": 0}
                annotations.append(item | {"segmentation": [polygon], "bbox": [0, 0, 1, 1], "area": 1})
        whole = {"images": images, "annotations": annotations[::-1], "categories": [{"id": 1, "name": "<b>cup"}]}
        (tmp_path / "labels.json").write_text(json.dumps(whole))
        return tmp_path / "labels.json", tmp_path / "photos"

    return make


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder, with its bytes."""
    return lambda folder: {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
