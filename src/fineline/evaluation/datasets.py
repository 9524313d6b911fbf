"""Photos with true masks, for training and for scoring: image and mask folders, COCO, and SBD."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fineline.errors import InputError
from fineline.geometry import Shape
from fineline.images import find_photos
from fineline.images.labels import read_label_image

UNSURE = 128
"""In a mask of exactly three levels, as GrabCut's are, this one marks the pixels that are not scored."""


class Truth(NamedTuple):
    coverage: np.ndarray
    """(H, W) uint8: the object is where this is 128 or more."""
    ignored: np.ndarray | None = None

    @property
    def mask(self) -> np.ndarray:
        return self.coverage >= 128


@dataclass(frozen=True)
class Sample:
    photo: Path
    objects: Callable[[], list[Truth]]

    def check_size(self, objects: Sequence[Truth], image: np.ndarray) -> None:
        for truth in objects:
            if truth.coverage.shape != image.shape[:2]:
                sizes = ["{1}×{0}".format(*array.shape) for array in (image, truth.coverage)]
                raise InputError(f"{self.photo}: the photo is {sizes[0]} but its true mask is {sizes[1]}")


def open_samples(path: Path) -> list[Sample]:
    """The labelled photos of a data set, in one of three layouts.

    - `images/` and `masks/`, where `masks/NAME.png` or `masks/NAME_N.png` holds objects of `images/NAME.*`;
    - a COCO file, or a folder with one under `annotations/`, and the photos in any folder beside it;
    - SBD: `img/` and `inst/`, limited to `train.txt` if there is one.
    """
    if (path / "images").is_dir() and (path / "masks").is_dir():
        samples = _from_folders(path)
    elif (path / "img").is_dir() and (path / "inst").is_dir():
        samples = _from_sbd(path)
    elif files := [path] if path.is_file() else sorted(path.glob("annotations/instances*.json")):
        samples = _from_coco(files[0])
    else:
        raise InputError(f"{path}: not a data set; expected images/ and masks/, a COCO file, or SBD's img/ and inst/")
    if not samples:
        raise InputError(f"{path}: holds no photo with a mask")
    return samples


def _from_folders(folder: Path) -> list[Sample]:
    photos = {photo.stem: photo for photo in find_photos(folder / "images")}
    masks = defaultdict(list)
    for mask in find_photos(folder / "masks"):
        masks[mask.stem if mask.stem in photos else mask.stem.rpartition("_")[0]].append(mask)
    return [Sample(photo, partial(_read_masks, masks[name])) for name, photo in photos.items() if name in masks]


def _read_masks(paths: Sequence[Path]) -> list[Truth]:
    objects = []
    for path in paths:
        labels = read_label_image(path)
        levels = np.flatnonzero(np.bincount(labels.values.ravel())).tolist() if labels.values.itemsize == 1 else []
        if levels == [0, UNSURE, 255]:
            objects.append(Truth(labels.values * (labels.values == 255), labels.values == UNSURE))
        elif labels.kind == "soft":
            objects.append(Truth(labels.values))
        else:
            objects += _split(labels.values, labels.void)
    return objects


def _split(ids: np.ndarray, ignored: np.ndarray | None = None) -> list[Truth]:
    return [Truth((ids == number) * np.uint8(255), ignored) for number in np.unique(ids[ids > 0])]


def _from_sbd(folder: Path) -> list[Sample]:
    listed = folder / "train.txt"
    names = (
        listed.read_text("utf-8-sig").split() if listed.is_file() else sorted(p.stem for p in folder.glob("inst/*.mat"))
    )
    return [
        Sample(folder / "img" / f"{name}.jpg", partial(_read_sbd, folder / "inst" / f"{name}.mat")) for name in names
    ]


def _read_sbd(path: Path) -> list[Truth]:
    from scipy.io import loadmat

    return _split(loadmat(path, simplify_cells=True)["GTinst"]["Segmentation"])


def _from_coco(path: Path) -> list[Sample]:
    from fineline.formats import read_labels

    beside = [path.parent, path.parent.parent] if path.parent.name == "annotations" else [path.parent]
    folders = [inner for folder in beside for inner in (folder, *sorted(folder.iterdir())) if inner.is_dir()]
    for folder in folders:
        if find_photos(folder):
            samples = [
                Sample(photo.path, partial(_rasterise, [o.shape for o in photo.objects if o.shape and not o.crowd]))
                for photo in read_labels(path, folder)
                if photo.path
            ]
            if samples:
                return samples
    raise InputError(f"{path}: none of its photos is in a folder beside it")


def _rasterise(shapes: Sequence[Shape]) -> list[Truth]:
    return [Truth(shape.mask() * np.uint8(255)) for shape in shapes]
