"""One entry module per workflow rule."""
