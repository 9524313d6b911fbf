"""The networks: their definitions, their weights, and the runtimes that run them."""

from collections.abc import Callable

import numpy as np

Network = Callable[..., tuple[np.ndarray, ...]]
"""Arrays in, by name; arrays out, in the order of the definition's `forward`."""

Report = Callable[[str], None]
"""Told, in a sentence, of slow work that is done only once."""
