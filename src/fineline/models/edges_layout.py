"""What the edge locator reads: a strip along an outline, one row of numbers for each sample."""

TAPS = 16
"""Readings along each sample's normal, one unit apart and centred on the coarse curve. A unit is `scale` pixels."""

PLANES = 5
"""Numbers at each tap: three of colour, the colour's change across the outline, and whether the mask covers it."""

EXTRAS = 4
"""Numbers about the sample itself: the input outline's offset, the turn, the contrast and the spacing."""

ROW = PLANES * TAPS + EXTRAS

HALO = 16
"""How many rows on either side can change a row's result."""
