"""From rough masks to smooth curves on the image's edges."""

from fineline.refinement.api import METHODS, refine
from fineline.refinement.paper import PaperConstants
from fineline.refinement.paper_picture import stages_picture

__all__ = ["METHODS", "PaperConstants", "refine", "stages_picture"]
