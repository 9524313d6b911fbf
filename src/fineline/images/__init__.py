"""Pictures as people really save them: finding them and reading photos.

Masks are read by `fineline.images.labels`, which is imported on its own because it needs OpenCV and the geometry.
"""

from fineline.images.decoding import MAX_PIXELS, image_size
from fineline.images.folders import PHOTO_SUFFIXES, find_photos, is_junk
from fineline.images.photos import ImageLike, as_array, as_image, read_image, read_thumbnail

__all__ = [
    "MAX_PIXELS",
    "PHOTO_SUFFIXES",
    "ImageLike",
    "as_array",
    "as_image",
    "find_photos",
    "image_size",
    "is_junk",
    "read_image",
    "read_thumbnail",
]
