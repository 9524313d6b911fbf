"""A photo shrunk or enlarged to fit a network's canvas, and centred on it, as YOLO networks take their input."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Letterbox:
    """The photo covers `width` × `height` pixels in the middle of a `canvas` of (width, height)."""

    width: int
    height: int
    canvas: tuple[int, int]

    @classmethod
    def fit(cls, photo: tuple[int, int], canvas: tuple[int, int]) -> Self:
        """Both are (width, height)."""
        gain = min(canvas[0] / photo[0], canvas[1] / photo[1])
        width, height = (max(round(side * gain), 1) for side in photo)
        return cls(width, height, canvas)

    @property
    def left(self) -> int:
        return (self.canvas[0] - self.width) // 2

    @property
    def top(self) -> int:
        return (self.canvas[1] - self.height) // 2

    @property
    def window(self) -> tuple[slice, slice]:
        """The photo's rows and columns of the canvas."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)
