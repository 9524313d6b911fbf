"""Outputs to look at rather than to read back: SVG, overlays, cut-outs and edge maps. One file a photo."""

from pathlib import Path

import numpy as np

from fineline.formats.model import Entry, LabelledPhoto
from fineline.formats.pictures import cut_out, encode_picture, overlay
from fineline.formats.svg import to_svg
from fineline.formats.writer import Encoded, Writer
from fineline.geometry import Shape
from fineline.images import read_image


class SvgWriter(Writer):
    format, title = "svg", "SVG"
    holds = frozenset(["scores"])

    def _encode(self, photo: LabelledPhoto, entry: Entry, image: np.ndarray | None) -> Encoded:
        return Encoded({self._name(entry, ".svg"): to_svg(photo.shapes, photo.width, photo.height).encode()})


class _PictureWriter(Writer):
    is_picture = True
    suffix = ".png"

    def _encode(self, photo: LabelledPhoto, entry: Entry, image: np.ndarray | None) -> Encoded:
        image = read_image(entry.existing_photo()) if image is None else image
        name = self._name(entry, self.suffix)
        pixels = self._draw(image, photo.resized(image.shape[1], image.shape[0]).shapes)
        return Encoded({name: encode_picture(pixels, Path(name).suffix)})

    def _draw(self, image: np.ndarray, shapes: list[Shape]) -> np.ndarray:
        raise NotImplementedError


class OverlayWriter(_PictureWriter):
    format = "overlay"

    def _draw(self, image: np.ndarray, shapes: list[Shape]) -> np.ndarray:
        return overlay(image, shapes)


class CutoutWriter(_PictureWriter):
    format = "cutout"

    def _draw(self, image: np.ndarray, shapes: list[Shape]) -> np.ndarray:
        return cut_out(image, shapes, crop=self.target.crop)


class EdgesWriter(_PictureWriter):
    format = "edges"

    def _draw(self, image: np.ndarray, shapes: list[Shape]) -> np.ndarray:
        from fineline.formats.edge_map import edge_map

        return edge_map(image, shapes)
