"""Scoring soft edge maps against several people's boundaries, by BSDS500's protocol (Arbeláez et al. 2011)."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fineline.errors import InputError
from fineline.evaluation.edge_matching import Matcher, thin
from fineline.images.decoding import open_picture, to_array, upright

THRESHOLDS = 99


class EdgeScores(NamedTuple):
    ods: float
    """The best F-measure with one threshold for all images."""
    ois: float
    """The F-measure with the best threshold for each image."""
    ap: float
    """The area under the precision-recall curve."""
    r50: float
    """Recall at 50% precision."""
    threshold: float
    """The threshold that gives `ods`."""
    images: int


def count_matches(strength: np.ndarray, boundaries: Sequence[np.ndarray], thresholds: int = THRESHOLDS) -> np.ndarray:
    """`Matcher.count` (T, 4) of the edge map `strength` (H, W), from 0 to 1, at each of T even thresholds."""
    matcher, counts, last_size = Matcher(boundaries), np.zeros((thresholds, 4), np.int64), -1
    for index, level in enumerate(_levels(thresholds)):
        edges = strength >= level
        size = int(np.count_nonzero(edges))
        counts[index] = counts[index - 1] if size == last_size else matcher.count(thin(edges))
        last_size = size
    return counts


def edge_scores(counts: Sequence[np.ndarray]) -> EdgeScores:
    """The scores of a set of images, from `count_matches` of each."""
    table = np.array(counts)
    recall, precision = _rates(table.sum(axis=0))
    levels = _levels(len(recall))
    fine = np.linspace(levels[0], levels[-1], 99 * (len(levels) - 1) + 1)
    f_measures = _f_measure(np.interp(fine, levels, recall), np.interp(fine, levels, precision))
    best_of_each = table[np.arange(len(table)), _f_measure(*_rates(table)).argmax(axis=1)]

    drawn = table[..., 3].any(axis=0)  # a threshold that leaves no edge has no precision
    ap = r50 = 0.0
    if drawn.any():
        recalls, first = np.unique(recall[drawn], return_index=True)
        ap = np.interp(np.arange(101) / 100, recalls, precision[drawn][first], left=0, right=0).sum() / 100
        precisions, first = np.unique(precision[drawn], return_index=True)
        r50 = np.interp(0.5, precisions, recall[drawn][first], right=0)
    ois = _f_measure(*_rates(best_of_each.sum(axis=0)))
    scores = f_measures.max(), ois, min(ap, 1), r50, fine[f_measures.argmax()]
    return EdgeScores._make([*map(float, scores), len(table)])


def read_strength(path: Path) -> np.ndarray:
    """A picture of edges, bright on black, as (H, W) from 0 to 1 of its 8 or 16 bits."""
    with open_picture(path) as picture:
        grey = to_array(upright(picture if picture.mode.startswith(("I", "F")) else picture.convert("L")))
    return grey / {"u1": 255, "f4": 1}.get(grey.dtype.str[1:], 65535)


def read_boundaries(path: Path) -> list[np.ndarray]:
    """Each labeller's boundaries (H, W) bool, from one of BSDS500's .mat files or from a picture of them."""
    if path.suffix.lower() != ".mat":
        strength = read_strength(path)
        return [strength > strength.max() / 2]
    from scipy.io import loadmat

    try:
        boundaries = [cell["Boundaries"][0, 0] > 0 for cell in loadmat(str(path))["groundTruth"].ravel()]
    except Exception as error:  # SciPy's reader raises almost anything on a damaged file
        raise InputError(f"{path}: not a BSDS500 file with groundTruth.Boundaries ({error})") from error
    if len({boundary.shape for boundary in boundaries}) != 1:
        raise InputError(f"{path}: expected one or more boundary maps of one size")
    return boundaries


def _levels(count: int) -> np.ndarray:
    return np.arange(1, count + 1) / (count + 1)


def _rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision."""
    return counts[..., 0] / np.maximum(counts[..., 1], 1), counts[..., 2] / np.maximum(counts[..., 3], 1)


def _f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * recall * precision / np.maximum(recall + precision, 1e-12)
