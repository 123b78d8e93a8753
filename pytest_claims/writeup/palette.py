"""The colours of curves."""

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#808080"]
"""Okabe and Ito's, which readers with colour blindness can tell apart, with grey for black."""
