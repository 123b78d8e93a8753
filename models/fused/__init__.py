"""Trains any small torch module in one compiled loop. `training` is the way in."""
