"""Weighted harmonic sums, sandwich errors and resampling."""
