"""Telling labels from the in-between values that anti-aliasing, blurring and lossy compression leave in a mask.

A label fills an area. A blend lies on a slope, with both a lower and a higher value close by.
"""

import cv2
import numpy as np

from fineline.errors import InputError

_LEAST_SOFT_PEAK = 32  # lower values are class numbers, however thin their regions
_SAME_COLOUR = 20  # how far compression moves a channel, away from edges
_MOST_COLOURS = 256


def pack(colour: np.ndarray) -> np.ndarray:
    """(..., C) uint8 as (...) int32, such as 0xRRGGBB."""
    packed = colour[..., 0].astype(np.int32)
    for channel in range(1, colour.shape[-1]):
        packed <<= 8
        packed |= colour[..., channel]
    return packed


def has_fractions(values: np.ndarray) -> bool:
    """Whether floats are soft, and not ids that happen to be stored as floats."""
    return bool(values.min() < -1 or values.max() >= 2**31) or not np.array_equal(values, np.rint(values))


def edge_level(values: np.ndarray) -> float:
    """Where soft floats cross the edge: 0 for logits, 0.5 for probabilities, 127.5 for grey levels.

    Resampling may have made the last two overshoot their range a little.
    """
    low, high = values.min(), values.max()
    if high < 2:
        return 0.0 if low < -0.25 else 0.5
    return 127.5 if high > 127.5 and low > -0.25 * high else 0.0 if low < 0 else float(high) / 2


def is_soft(values: np.ndarray, lossy: bool) -> bool:
    """Whether (H, W) grey levels are one object's coverage, and not several objects' ids."""
    peak = int(values.max())
    if values.dtype.itemsize > 2 or (peak < _LEAST_SOFT_PEAK and not lossy):
        return False
    if peak > 255 and peak < 2**15:
        return False
    middle = (values > peak // 10) & (values < peak - peak // 10)
    if not middle.any():  # a steep or rescaled edge, such as 0, 3, 252, 255; or a few classes and void
        middle = (values > 0) & (values < peak)
        if lossy or not ((values > peak // 2) & middle).any():
            return lossy
    if lossy:  # noise puts every pixel on a slope, so look for flat areas instead
        middle &= np.abs(values.astype(np.int16) - _plateau(values)) > _SAME_COLOUR
        return peak < _LEAST_SOFT_PEAK or _share(_spread(cv2.medianBlur(values, 5), 5) <= 6, middle) < 0.25
    reach = max(7, max(values.shape) // 500 * 2 + 1)
    return _share(_on_slope(values, reach), middle) > 0.6


def to_coverage(values: np.ndarray) -> np.ndarray:
    """Soft (H, W) levels as uint8, in which the inside of the object is 255."""
    full = _plateau(values)
    return values if full == 255 else cv2.convertScaleAbs(values, alpha=255 / full)


def has_flat_colours(colour: np.ndarray, visible: np.ndarray) -> bool:
    """Whether the visible part of (H, W, C) colour is several flat labels, and not one colour or a cut-out photo."""
    packed = pack(colour)
    inside = packed[visible]
    if not inside.all() or inside.min() == inside.max():
        return False
    return _share(packed[:, 1:] == packed[:, :-1], visible[:, 1:] & visible[:, :-1]) > 0.9


def is_noisy(pixels: np.ndarray) -> bool:
    """Whether a file of a lossy kind, such as WebP, really lost something: many runs are then a single pixel long."""
    changes = pixels[:, 1:] != pixels[:, :-1]
    return _share(changes[:, 1:], changes[:, :-1]) > 0.2


def tinted(colour: np.ndarray) -> np.ndarray:
    """(H, W) bool: where (H, W, 3) uint8 is further from grey than compression moves it."""
    red, green, blue = cv2.split(colour)
    return np.maximum(cv2.absdiff(red, green), cv2.absdiff(green, blue)) > _SAME_COLOUR


def is_blended(colour: np.ndarray) -> bool:
    """Whether most colours of a lossless (H, W, 3) picture occur only on the slopes between other colours."""
    packed, sloping = pack(colour), _any_channel(_on_slope(colour, 3))
    edge = _any_channel(_spread(colour, 3))
    solid = np.unique(packed[cv2.dilate(edge.view(np.uint8), np.ones((3, 3), np.uint8)) > edge])
    others = edge & ~np.isin(packed, solid)
    return len(np.unique(packed[others])) > len(solid) and _share(sloping, others) > 0.3


def snap_to_solid_colours(colour: np.ndarray, name: str) -> np.ndarray:
    """Give each pixel of (H, W, C) uint8 the most similar of the colours that fill an area, preferably near it."""
    calm = cv2.medianBlur(colour, 5).reshape(colour.shape)
    flat = ~_any_channel(_spread(calm, 5) > _SAME_COLOUR // 2)
    solids = _solid_colours(calm[flat])
    if not 0 < len(solids) <= _MOST_COLOURS or _typical_error(calm[flat], solids) > _SAME_COLOUR // 2:
        raise InputError(f"{name}: this looks like a photo; a mask has one flat colour for each object")
    choice, doubtful = np.zeros(flat.shape, np.uint8), np.nonzero(~flat)
    pixels = colour[doubtful].astype(np.int16)
    # A blend of two colours may look like a third, so on a slope only colours close by compete.
    penalty = np.where(_on_slope(calm, 5)[doubtful].any(axis=1), 765, 96)
    costs = np.empty((len(solids), len(pixels)), np.int16)
    for index, solid in reversed(list(enumerate(solids))):
        choice[_within(calm, solid, 2 * _SAME_COLOUR) > 0] = index
        core = cv2.erode(_within(colour, solid, 2 * _SAME_COLOUR), np.ones((3, 3), np.uint8))
        is_far = cv2.dilate(core, np.ones((13, 13), np.uint8))[doubtful] == 0
        costs[index] = np.abs(pixels - solid).sum(axis=1) + penalty * is_far
    choice[doubtful] = costs.argmin(axis=0)
    solids[solids.max(axis=1) <= _SAME_COLOUR // 2] = 0
    return solids.astype(np.uint8)[choice]


def _solid_colours(pixels: np.ndarray) -> np.ndarray:
    """(K, C) int16: the commonest of (N, C) pixels' colours, each standing for those within noise of it."""
    _, firsts, counts = np.unique(pack(pixels), return_index=True, return_counts=True)
    left = pixels[firsts[np.argsort(-counts, kind="stable")]].astype(np.int16)
    solids: list[np.ndarray] = []
    while len(left) and len(solids) <= _MOST_COLOURS:
        solids.append(left[0])
        left = left[np.abs(left - left[0]).max(axis=1) > 2 * _SAME_COLOUR]
    return np.array(solids, np.int16).reshape(-1, pixels.shape[1])


def _within(colour: np.ndarray, solid: np.ndarray, reach: int) -> np.ndarray:
    return cv2.inRange(colour, tuple((solid - reach).tolist()), tuple((solid + reach).tolist()))


def _typical_error(pixels: np.ndarray, solids: np.ndarray) -> float:
    sample = pixels[:: len(pixels) // 2000 + 1]
    return float(np.percentile(np.abs(sample[:, None] - solids).max(axis=2).min(axis=1), 90))


def _any_channel(values: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce([*np.moveaxis(np.atleast_3d(values), 2, 0)])


def _plateau(values: np.ndarray) -> int:
    """The level inside a soft object: one that most of it shares, or else the top of the range."""
    peak = int(values.max())
    upper = values[values >= (peak + 1) // 2]
    median = int(np.median(upper))
    top = int(np.iinfo(values.dtype).max)
    if np.count_nonzero((upper >= median - 2) & (upper <= median + 2)) > len(upper) / 2:
        return median
    return top if peak > top // 2 else peak


def _share(chosen: np.ndarray, among: np.ndarray) -> float:
    return int(np.count_nonzero(chosen & among)) / max(int(np.count_nonzero(among)), 1)


def _spread(values: np.ndarray, reach: int) -> np.ndarray:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((reach, reach), np.uint8))


def _on_slope(values: np.ndarray, reach: int) -> np.ndarray:
    window = np.ones((reach, reach), np.uint8)
    lower, higher = (extreme(values, window).reshape(values.shape) for extreme in (cv2.erode, cv2.dilate))
    return (lower < values) & (values < higher)
