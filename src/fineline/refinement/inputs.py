"""Whatever Python users hold their masks in, as shapes.

Other libraries' results are recognised by their attributes, so none of those libraries is imported.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image

from fineline.errors import InputError
from fineline.geometry import Shape
from fineline.geometry.trace import occupied_box
from fineline.images import as_array, blends
from fineline.images.labels import LabelImage, as_label_image, check_aspect, read_label_image
from fineline.images.letterbox import Letterbox

Size = tuple[int, int]


def as_shapes(masks: Any, width: int, height: int) -> list[Shape]:
    """One shape for each mask, in order, on a photo of `width` × `height`. An empty mask gives an empty shape.

    `masks` is one of these, or a list or generator of them:

    - a `Shape`;
    - an (H, W) array or tensor of booleans, 0/1, 0/255, probabilities or logits, or an (N, H, W) stack of them;
    - a mask picture, as a path, a Pillow image or a lone array. One with several ids or colours gives a shape for each;
    - a result of Ultralytics, SAM's mask generator, supervision, torchvision or a transformers pipeline, whose class
      names and scores are kept.

    Masks of another size are scaled, if they have the photo's aspect ratio.
    """
    return list(_shapes(masks, (width, height), "masks", alone=True))


def _shapes(masks: Any, size: Size, name: str, *, alone: bool = False) -> Iterator[Shape]:
    if isinstance(masks, Shape):
        yield _fitted(masks, size, name)
    elif isinstance(masks, str | os.PathLike):
        yield from _from_picture(read_label_image(masks), size, os.fspath(masks))
    elif isinstance(masks, Image.Image):
        yield from _from_picture(as_label_image(masks, name), size, name)
    elif hasattr(masks, "orig_shape"):
        yield from _from_ultralytics(masks, size, name)
    elif hasattr(masks, "xyxy") and hasattr(masks, "mask"):
        yield from _from_supervision(masks, size, name)
    elif isinstance(masks, Mapping):
        yield from _from_record(masks, size, name)
    elif hasattr(masks, "__array__") or _is_rows_of_numbers(masks):
        yield from _from_array(as_array(masks, name), size, name, alone)
    elif isinstance(masks, Iterable) and not isinstance(masks, bytes):
        for index, mask in enumerate(masks):
            yield from _shapes(mask, size, f"{name}[{index}]")
    else:
        raise InputError(f"{name}: expected a mask (a Shape, array, path or Pillow image), not {type(masks).__name__}")


def _is_rows_of_numbers(masks: Any) -> bool:
    rows = masks if isinstance(masks, list | tuple) else ()
    return bool(rows) and isinstance(rows[0], list | tuple) and bool(rows[0]) and isinstance(rows[0][0], Number)


def _fitted(shape: Shape, size: Size, name: str) -> Shape:
    check_aspect((shape.width, shape.height), size, name)
    return shape.scaled(*size)


def _from_picture(picture: LabelImage, size: Size, name: str) -> list[Shape]:
    """Ids and colours become labels, so that the caller can tell which shape is which."""
    pattern = {"ids": "{}", "colours": "#{:06x}"}.get(picture.kind)
    shapes = [
        replace(shape, label=pattern and pattern.format(key)) for key, shape in picture.shapes(size, name).items()
    ]
    return shapes or [Shape.empty(*size)]


def _from_array(array: np.ndarray, size: Size, name: str, alone: bool) -> Iterator[Shape]:
    if array.ndim == 3 and _has_planes_last(array, size):
        if _is_picture(array):
            yield from _from_picture(as_label_image(array, name), size, name)
            return
        array = np.moveaxis(array, 2, 0)
    if array.ndim > 2 or array.shape == (0,):
        for index, plane in enumerate(array):
            yield from _from_array(plane, size, f"{name}[{index}]", alone=False)
    elif array.ndim < 2 or array.size == 0:
        raise InputError(f"{name}: expected an (H, W) mask or an (N, H, W) stack, not an array of shape {array.shape}")
    elif alone and (array.dtype.kind in "ui" or (array.dtype.kind == "f" and _holds_ids(array))):
        yield from _from_picture(as_label_image(array, name), size, name)
    else:
        yield _fitted(_one_object(array), size, name)


def _has_planes_last(array: np.ndarray, size: Size) -> bool:
    """Whether a 3-D array is (H, W, N) and not (N, H, W)."""
    if size[::-1] in (array.shape[1:], array.shape[:2]):
        return array.shape[1:] != size[::-1]
    return array.shape[2] <= 4 < array.shape[1]


def _is_picture(array: np.ndarray) -> bool:
    """Whether the last axis of (H, W, N) holds one picture's channels. pycocotools stacks its 0/1 masks there."""
    if not array.size or not 1 < array.shape[2] <= 4:
        return False
    return bool(array.dtype.kind == "f" or array.max() > 1 or (array.shape[2] == 3 and (array == array[..., :1]).all()))


def _holds_ids(plane: np.ndarray) -> bool:
    return bool(plane.max() > 1) and not blends.has_fractions(plane)


def _one_object(plane: np.ndarray) -> Shape:
    """The shape of an (H, W) mask, at the mask's own size. Past one look at each pixel, it works on a crop."""
    size = plane.shape[1], plane.shape[0]
    level = 0.0
    if plane.dtype.kind == "f":
        plane = plane.astype(np.float32, copy=False)
        plane = plane if np.isfinite(plane.sum()) else np.nan_to_num(plane, posinf=1e4, neginf=-1e4)
        level = blends.edge_level(plane)
    inside = plane if plane.dtype in (bool, np.uint8) else plane > level
    x, y, width, height = occupied_box(inside)
    if not width:
        return Shape.empty(*size)
    origin = max(x - 1, 0), max(y - 1, 0)
    crop = plane[origin[1] : y + height + 1, origin[0] : x + width + 1]
    if plane.dtype.kind in "ui":
        picture = as_label_image(crop)
        is_soft = picture.kind == "soft"
        crop, level = (picture.values, 127.5) if is_soft else (crop, 0)
    else:
        is_soft = plane.dtype.kind == "f" and bool(((crop > crop.min()) & (crop < crop.max())).any())
    if is_soft:
        return Shape.from_field(crop, level, origin=origin, size=size)
    return Shape.from_mask(crop if crop.dtype == bool else crop > level, origin=origin, size=size)


def _from_ultralytics(result: Any, size: Size, name: str) -> Iterator[Shape]:
    """A `Results` or its `Masks`. Unless `retina_masks` was on, they lie on the network's letterboxed canvas."""
    masks, boxes = getattr(result, "masks", result), getattr(result, "boxes", None)
    if masks is None:
        _refuse_bare_boxes(0 if boxes is None else len(boxes), name)
        return
    photo = result.orig_shape[1], result.orig_shape[0]
    check_aspect(photo, size, name)
    stack = as_array(masks.data, name)
    if stack.ndim != 3:
        raise InputError(f"{name}: expected Ultralytics' results or their masks, not {type(result).__name__}")
    window = Letterbox.fit(photo, (stack.shape[2], stack.shape[1])).window
    shapes = [_one_object(plane[window]).scaled(*size) for plane in stack]
    if boxes is None:
        yield from shapes
    else:
        yield from _named(shapes, [result.names[int(kind)] for kind in boxes.cls], boxes.conf, name)


def _from_supervision(detections: Any, size: Size, name: str) -> Iterator[Shape]:
    if detections.mask is None:
        _refuse_bare_boxes(len(detections.xyxy), name)
        return
    labels = getattr(detections, "data", {}).get("class_name", detections.class_id)
    planes = (detections.mask[index] for index in range(len(detections.xyxy)))
    yield from _named(_shapes(planes, size, name), labels, detections.confidence, name)


def _refuse_bare_boxes(count: int, name: str) -> None:
    if count:
        raise InputError(f"{name}: these detections have boxes but no masks; give each box to `scene.segment`")


def _from_record(record: Mapping[str, Any], size: Size, name: str) -> Iterable[Shape]:
    """A dictionary: one mask of SAM's generator, COCO or transformers; COCO's RLE; or torchvision's many masks."""
    if "masks" in record:
        return _named(_shapes(record["masks"], size, name), record.get("labels"), record.get("scores"), name)
    if "counts" in record:
        return _shapes(_decode_rle(record, name), size, name)
    mask = record.get("segmentation", record.get("mask"))
    if mask is None:
        raise InputError(f"{name}: a dictionary needs a 'segmentation', 'mask' or 'masks'; this has {list(record)}")
    if "segmentation" in record and isinstance(mask, list):
        if any(np.size(polygon) % 2 for polygon in mask):
            raise InputError(f"{name}: a polygon is a list of x, y pairs")
        mask = Shape.from_polygons([as_array(polygon, name).reshape(-1, 2) for polygon in mask], *size)
    label, score = record.get("label", record.get("category_id")), record.get("score", record.get("predicted_iou"))
    return _named(_shapes(mask, size, name), [label], [score], name)


def _decode_rle(rle: Mapping[str, Any], name: str) -> np.ndarray:
    from pycocotools import mask as coco_mask

    try:
        packed = rle if isinstance(rle["counts"], str | bytes) else coco_mask.frPyObjects(dict(rle), *rle["size"])
        return coco_mask.decode(dict(packed))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: not a valid run-length mask ({error})") from error


def _named(shapes: Iterable[Shape], labels: Any, scores: Any, name: str) -> list[Shape]:
    """`labels` and `scores` each hold one entry for each shape, or are None."""
    shapes = list(shapes)
    labels, scores = ([None] * len(shapes) if column is None else list(column) for column in (labels, scores))
    if not len(shapes) == len(labels) == len(scores):
        raise InputError(f"{name}: {len(shapes)} masks, but {len(labels)} labels and {len(scores)} scores")
    return [
        replace(shape, label=_text(label) or shape.label, score=shape.score if score is None else float(score))
        for shape, label, score in zip(shapes, labels, scores, strict=True)
    ]


def _text(label: Any) -> str | None:
    """A class name or number, which may be an element of a tensor."""
    return None if label is None else str(label.item() if hasattr(label, "item") else label)
