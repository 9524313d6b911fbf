"""A photo shrunk or enlarged to fit a network's canvas, and centred on it, as YOLO networks take their input."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Letterbox:
    """The photo covers `width` × `height` pixels of the canvas, from (`left`, `top`)."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def fit(cls, photo: tuple[int, int], canvas: tuple[int, int]) -> Self:
        """Both are (width, height)."""
        gain = min(canvas[0] / photo[0], canvas[1] / photo[1])
        width, height = (max(round(side * gain), 1) for side in photo)
        return cls((canvas[0] - width) // 2, (canvas[1] - height) // 2, width, height)

    @property
    def window(self) -> tuple[slice, slice]:
        """The photo's rows and columns of the canvas."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)
