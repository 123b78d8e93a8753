"""Narrow multilayer perceptrons, with and without normalisation."""
