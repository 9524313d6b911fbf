"""Outlines and prompts. Coordinates are float (x, y), and pixel (0, 0) covers [0, 1)²."""

from fineline.geometry.prompts import Box, Click, Line, Mark, Prompt, Stroke
from fineline.geometry.ring import Ring
from fineline.geometry.shape import Shape

__all__ = ["Box", "Click", "Line", "Mark", "Prompt", "Ring", "Shape", "Stroke"]
