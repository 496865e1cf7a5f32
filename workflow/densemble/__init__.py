"""Density parameters from deep-ensemble predictions."""

__version__ = "0.1.0"
