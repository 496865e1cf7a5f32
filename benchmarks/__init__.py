"""Timings and validation studies. Each module's `run()` returns its figures as rows of a table."""
