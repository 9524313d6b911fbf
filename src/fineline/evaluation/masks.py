"""Scoring predicted outlines against true ones: overlap, boundaries, distance, smoothness and size."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fineline.evaluation.curves import curvatures, frechet_distance
from fineline.geometry import Shape

BAND = 2
"""The width in pixels of the inner band that boundary IoU compares."""

CURVE_TOLERANCE = 0.01


class MaskScores(NamedTuple):
    """The scores of one predicted object, or their means. Those of a curve are None where there is no curve."""

    iou: float
    boundary_iou: float
    """The IoU of the masks' inner bands. The image's frame is no boundary."""
    boundary_f: float
    """The F-measure of the boundary pixels that lie within one pixel of the other mask's."""
    frechet: float | None = None
    """The Fréchet distance in pixels between the outlines of the largest parts."""
    mean_curvature: float | None = None
    curvature_variance: float | None = None
    points: float | None = None
    """Control points or vertices, in all rings."""


def score_shape(
    predicted: Shape, truth: Shape, void: Shape | None = None, pixels: Sequence[Shape] | None = None
) -> MaskScores:
    """The scores of `predicted` against `truth`, on an image of the same size.

    What lies in `void` counts for neither mask. `pixels` is the pair as their files' own readers fill them, if that
    may differ from their curves, as it does for COCO's polygons.
    """
    if not predicted or not truth:
        return MaskScores(0.0, 0.0, 0.0)
    filled = pixels or (predicted, truth)
    window = _window_around(*filled)
    scored = ~void.mask_in(*window) if void else True
    outlines = (max(shape.rings, key=lambda ring: ring.area).polygon(CURVE_TOLERANCE) for shape in (predicted, truth))
    found, wanted = (shape.mask_in(*window) & scored for shape in filled)
    curvature, variance = smoothness(predicted)
    points = sum(len(ring.control_points) for ring in predicted.rings)
    return MaskScores(*overlap_scores(found, wanted), frechet_distance(*outlines), curvature, variance, points)


def overlap_scores(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """IoU, boundary IoU and boundary F of two masks (H, W) bool."""
    square, cross = np.ones((2 * BAND + 1,) * 2, np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    bands, edges = ([_rim(mask, kernel) for mask in (predicted, truth)] for kernel in (square, cross))
    precision, recall = (
        _share(own & cv2.dilate(other.view(np.uint8), cross), own) for own, other in (edges, edges[::-1])
    )
    return _iou(predicted, truth), _iou(*bands), float(2 * precision * recall / max(precision + recall, 1e-12))


def smoothness(shape: Shape) -> tuple[float, float] | tuple[None, None]:
    """The mean and the variance of the curvature along all of the shape's rings."""
    values = np.concatenate([np.empty(0), *(curvatures(ring.polygon(CURVE_TOLERANCE)) for ring in shape.rings)])
    return (float(values.mean()), float(values.var())) if len(values) else (None, None)


def match_shapes(predicted: Sequence[Shape], truths: Sequence[Shape]) -> list[tuple[int, int]]:
    """One-to-one pairs (index in `predicted`, index in `truths`) with the highest total IoU.

    A pair must overlap, unless there is only one shape on each side.
    """
    if len(predicted) == len(truths) == 1:
        return [(0, 0)]
    from scipy.optimize import linear_sum_assignment

    a, b = (np.array([shape.bounds for shape in side]).reshape(-1, 4) for side in (predicted, truths))
    ious = np.zeros((len(a), len(b)))
    for row, column in np.argwhere(((a[:, None, :2] < b[:, 2:]) & (b[:, :2] < a[:, None, 2:])).all(axis=2)).tolist():
        ious[row, column] = predicted[row].iou(truths[column])
    pairs = np.transpose(linear_sum_assignment(ious, maximize=True)).tolist()
    return [(row, column) for row, column in pairs if ious[row, column] > 0]


def mean_scores(scores: Iterable[MaskScores]) -> MaskScores:
    """Each score's mean over the objects that have it."""
    columns = ([value for value in column if value is not None] for column in zip(*scores, strict=True))
    return MaskScores._make(float(np.mean(column)) if column else None for column in columns)


def _window_around(*shapes: Shape) -> tuple[int, int, int, int]:
    """An (x, y, width, height) that leaves room around `shapes` wherever the image does."""
    boxes = np.array([shape.bounds for shape in shapes])
    x0, y0 = np.maximum(boxes[:, :2].min(axis=0).astype(int) - 1, 0)
    x1, y1 = np.minimum(boxes[:, 2:].max(axis=0).astype(int) + 2, (shapes[0].width, shapes[0].height))
    return int(x0), int(y0), int(x1 - x0), int(y1 - y0)


def _rim(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return mask & (cv2.erode(mask.view(np.uint8), kernel) == 0)


def _iou(a: np.ndarray, b: np.ndarray) -> float:
    return _share(a & b, a | b)


def _share(part: np.ndarray, whole: np.ndarray) -> float:
    return int(np.count_nonzero(part)) / max(int(np.count_nonzero(whole)), 1)
