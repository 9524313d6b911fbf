"""SVG: each shape as one path of true Bézier segments, in the photo's pixel coordinates."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

import numpy as np

from fineline.formats.pictures import colour_of
from fineline.geometry import Ring, Shape

_DECIMALS = 3
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def to_svg(shapes: Iterable[Shape], width: int, height: int) -> str:
    """A document of `width` × `height` with a path for each shape that is not empty. A label is its path's title."""
    size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    document = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size})
    for index, shape in enumerate(shapes):
        if not shape:
            continue
        path = ElementTree.SubElement(document, "path", id=f"shape-{index + 1}")
        path.set("fill", "#{:02x}{:02x}{:02x}".format(*colour_of(index)))
        path.set("fill-rule", "evenodd")
        if shape.score is not None:
            path.set("data-score", f"{shape.score:.4g}")
        path.set("d", " ".join(_subpath(ring) for ring in shape.scaled(width, height).rings))
        if shape.label is not None:
            ElementTree.SubElement(path, "title").text = _NOT_XML.sub("\ufffd", shape.label)
    ElementTree.indent(document)
    return ElementTree.tostring(document, encoding="unicode") + "\n"


def _subpath(ring: Ring) -> str:
    """Straight segments are written as lines, which drawing programs show without handles."""
    segments = ring.beziers()
    thirds = np.linspace(segments[:, 0], segments[:, 3], 4, axis=1)
    straight = np.abs(segments - thirds).max(axis=(1, 2)) < 10**-_DECIMALS
    rows = (segments.round(_DECIMALS) + 0.0).tolist()  # adding zero turns -0.0 into 0.0
    steps = (
        f"L{_points(row[3:])}" if line else f"C{_points(row[1:])}" for row, line in zip(rows, straight, strict=True)
    )
    return f"M{_points(rows[0][:1])} {' '.join(steps)} Z"


def _points(points: list[list[float]]) -> str:
    return " ".join(f"{x:.12g},{y:.12g}" for x, y in points)
