from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_mask

from fineline.errors import InputError
from fineline.geometry import Shape
from fineline.refinement.inputs import as_shapes

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

WIDTH, HEIGHT = 60, 40
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5
DEPTH = 9.3 - np.hypot(X - 15.2, Y - 20.4)
DISK, BLOCK, NOTHING = DEPTH > 0, (X > 40) & (Y > 5) & (Y < 15), np.zeros((HEIGHT, WIDTH), bool)
STACK = np.stack([DISK, NOTHING, BLOCK])


def masks_of(masks, width=WIDTH, height=HEIGHT):
    return np.array([shape.mask() for shape in as_shapes(masks, width, height)])


def names_of(masks):
    return [(shape.label, shape.score) for shape in as_shapes(masks, WIDTH, HEIGHT)]


FORMS = {
    "bool": lambda mask: mask,
    "0/1": lambda mask: mask.astype(np.uint8),
    "0/255": lambda mask: mask * np.uint8(255),
    "int64": lambda mask: mask * 7,
    "float": lambda mask: mask.astype(np.float16),
    "float 255": lambda mask: mask * 255.0,
    "signs": lambda mask: mask * 2.0 - 1,
    "infinite": lambda mask: np.where(mask, np.inf, np.nan),
    "fortran": np.asfortranarray,
    "tensor": torch.from_numpy,
    "bfloat16 with gradient": lambda mask: torch.from_numpy(mask).bfloat16().requires_grad_(),
    "lists": lambda mask: mask.tolist(),
    "batch of one": lambda mask: mask[None, None],
    "one channel": lambda mask: mask[..., None],
    "rgb": lambda mask: np.dstack([mask * np.uint8(255)] * 3),
    "pillow": Image.fromarray,
    "shape": Shape.from_mask,
    "rle": lambda mask: coco_mask.encode(np.asfortranarray(mask)),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_shape_for_each_mask_in_order(form):
    convert = FORMS[form]
    for mask in (DISK, NOTHING, ~NOTHING):
        assert np.array_equal(masks_of(convert(mask)), [mask])
    assert np.array_equal(masks_of([convert(mask) for mask in STACK]), STACK)
    assert np.array_equal(masks_of(convert(mask) for mask in STACK), STACK)


def test_stacks():
    for stack in (STACK, STACK[:, None], torch.from_numpy(STACK)[None], STACK.transpose(1, 2, 0).astype(np.uint8)):
        assert np.array_equal(masks_of(stack), STACK)
    assert as_shapes([], WIDTH, HEIGHT) == as_shapes(STACK[:0], WIDTH, HEIGHT) == []


@pytest.mark.parametrize(
    "soft",
    [
        DEPTH,
        DEPTH * 40,
        1 / (1 + np.exp(-DEPTH)),
        (DEPTH / 3 + 0.5).clip(0, 1) * 255,
        (DEPTH * 85 + 128).clip(0, 255).astype("u1"),
    ],
)
def test_soft_masks_are_traced_between_pixels(soft):
    for masks in (soft, [soft]):
        (shape,) = as_shapes(masks, WIDTH, HEIGHT)
        assert np.abs(np.hypot(*(shape.rings[0].control_points - (15.2, 20.4)).T) - 9.3).max() < 0.06


def test_a_mask_that_is_never_likely_is_empty():
    assert not any(as_shapes([DISK * 0.3, DEPTH - 20], WIDTH, HEIGHT))


def test_a_picture_of_ids_gives_each_object(tmp_path):
    ids = (DISK * 3 + BLOCK * 9).astype(np.uint8)
    Image.fromarray(ids).save(tmp_path / "ids.png")
    for masks in (ids, ids.astype(float), tmp_path / "ids.png", [str(tmp_path / "ids.png")]):
        assert np.array_equal(masks_of(masks), [DISK, BLOCK])
        assert names_of(masks) == [("3", None), ("9", None)]


def test_masks_of_another_size():
    assert np.array_equal(masks_of(STACK, 180, 120), np.kron(STACK, np.ones((1, 3, 3))))
    assert names_of(Shape(Shape.from_mask(DISK[::2, ::2]).rings, 30, 20, "cup", 0.5)) == [("cup", 0.5)]
    with pytest.raises(InputError, match=r"masks\[1\]: the mask is 40×60 but the photo is 60×40"):
        masks_of([DISK, DISK.T])


def ultralytics_result(stack):
    masks = SimpleNamespace(data=torch.from_numpy(stack).float(), orig_shape=(HEIGHT, WIDTH))
    boxes = SimpleNamespace(cls=torch.tensor([1.0, 0.0]), conf=torch.tensor([0.75, 0.5]))
    return SimpleNamespace(masks=masks, boxes=boxes, names={0: "box", 1: "ball"}, orig_shape=(HEIGHT, WIDTH))


@pytest.mark.parametrize("padding", [(0, 0), (8, 8), (7, 8), (20, 20)])
def test_ultralytics_masks_lose_their_letterbox(padding):
    result = ultralytics_result(np.pad(np.kron([DISK, BLOCK], np.ones((1, 2, 2))), ((0, 0), padding, (0, 0))))
    for masks in (result, [result], result.masks):
        assert np.array_equal(masks_of(masks), [DISK, BLOCK])
    assert names_of(result) == [("ball", 0.75), ("box", 0.5)]


def test_results_without_masks():
    assert names_of(SimpleNamespace(masks=None, boxes=[], orig_shape=(HEIGHT, WIDTH))) == []
    assert names_of(SimpleNamespace(mask=None, xyxy=np.zeros((0, 4)))) == []
    with pytest.raises(InputError, match="boxes but no masks"):
        names_of(SimpleNamespace(mask=None, xyxy=np.ones((1, 4))))


def test_supervision_detections():
    detections = SimpleNamespace(
        xyxy=np.ones((3, 4)), mask=STACK, class_id=np.array([0, 1, 2]), confidence=None, data={}
    )
    assert np.array_equal(masks_of(detections), STACK)
    assert names_of(detections) == [("0", None), ("1", None), ("2", None)]
    detections.data["class_name"], detections.confidence = np.array(["a", "b", "c"]), np.float32([1, 0, 0.5])
    assert names_of(detections) == [("a", 1), ("b", 0), ("c", 0.5)]


def test_sams_mask_generator_in_each_output_mode():
    runs = np.diff([0, *np.flatnonzero(np.diff(DISK.T.ravel())) + 1, DISK.size]).tolist()
    text = coco_mask.encode(np.asfortranarray(DISK))["counts"].decode()
    for mask in (DISK, {"size": [HEIGHT, WIDTH], "counts": runs}, {"size": [HEIGHT, WIDTH], "counts": text}):
        records = [{"segmentation": mask, "area": 1, "predicted_iou": 0.9}]
        assert np.array_equal(masks_of(records), [DISK])
        assert names_of(records) == [(None, 0.9)]


def test_other_dictionaries():
    torchvision = {"masks": torch.tensor(STACK[:, None] * 0.9), "labels": torch.arange(3), "scores": torch.ones(3)}
    assert np.array_equal(masks_of([torchvision]), STACK)
    assert names_of(torchvision) == [("0", 1), ("1", 1), ("2", 1)]
    assert names_of([{"mask": Image.fromarray(DISK), "label": "cat", "score": None}]) == [("cat", None)]
    assert np.array_equal(masks_of({"segmentation": [[40, 5, 60, 5, 60, 15, 40, 15]], "category_id": 1}), [BLOCK])


def test_the_callers_arrays_are_left_alone():
    soft = np.where(DISK, cv2.blur(DEPTH, (3, 3)), np.nan).astype(np.float32)
    before = soft.copy()
    assert as_shapes(soft, WIDTH, HEIGHT)[0]
    assert np.array_equal(soft, before, equal_nan=True)


@pytest.mark.parametrize(
    "masks",
    [None, 3, b"png", [1, 2], np.ones(5), np.ones((0, 5)), [[1], [1, 2]], np.array([["a"]]), {"boxes": []},
     {"counts": [1]}, {"counts": [9999], "size": [HEIGHT, WIDTH]}, {"masks": STACK, "scores": [1]}, "gone.png",
     {"segmentation": [[1, 2, 3]]}],
)  # fmt: skip
def test_what_is_not_a_mask_is_named(masks):
    with pytest.raises(InputError, match=r"^(masks|gone\.png)"):
        as_shapes(masks, WIDTH, HEIGHT)
