"""Torch's core operators, in terms of `graph`. Torch's own decompositions supply the others.

A rule gets an operator's arguments, with views for tensors, and returns its results. These are
then reshaped or broadcast to what torch gave, so `keepdim` can be ignored. A rule that returns
None declines the case.
"""

from models.fused.operators import elementwise, indexing, losses, moving, reductions
from models.fused.operators.rules import RULES

__all__ = ["RULES", "elementwise", "indexing", "losses", "moving", "reductions"]
