"""Measuring a detector from its own unlabelled tracks."""
